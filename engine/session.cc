#include "engine/session.h"

#include <unistd.h>

#include <utility>

#include "engine/exec/thread_pool.h"
#include "engine/formats/onnx/reader.h"
#include "engine/kernels/target.h"
#include "engine/plan/describe.h"
#include "engine/plan/planner.h"
#include "engine/rewrite/rewrite.h"
#include "engine/run/run.h"

namespace inlay {
namespace {

std::vector<TensorSpec> SpecsOf(const std::vector<Graph::Port>& ports) {
  std::vector<TensorSpec> specs;
  specs.reserve(ports.size());
  for (const Graph::Port& port : ports) specs.push_back(port.spec);
  return specs;
}

}  // namespace

struct Runtime::State {
  explicit State(const RuntimeOptions& options)
      : memory_limit(options.memory_limit > 0
                         ? options.memory_limit
                         : sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)),
        cache(options.cache_bytes),
        pool(options.threads),
        workspaces(pool.threads()) {}

  int64_t memory_limit;
  Cache cache;
  ThreadPool pool;
  WorkspacePool workspaces;
};

Runtime::Runtime(const RuntimeOptions& options)
    : state_(std::make_unique<State>(options)) {}

Runtime::~Runtime() = default;

int Runtime::threads() const { return state_->pool.threads(); }

std::string Runtime::InstructionSet() { return TargetName(); }

void Runtime::Enqueue(std::function<void()> task) {
  state_->pool.Enqueue(std::move(task));
}

struct Session::State {
  State(Graph graph, Runtime::State& shared)
      : runtime(shared),
        inputs(SpecsOf(graph.inputs)),
        outputs(SpecsOf(graph.outputs)),
        planner(std::move(graph), shared.cache, shared.memory_limit) {}

  // Takes a request to its end, calling `observe` after each step.
  template <typename Observer>
  absl::StatusOr<std::vector<Tensor>> Drive(
      absl::Span<const NamedTensor> tensors, const RunOptions& options,
      Observer observe) {
    INLAY_ASSIGN_OR_RETURN(
        inlay::Run run,
        inlay::Run::Start(planner, runtime.pool, runtime.workspaces.Take(),
                          tensors, options));
    absl::Status status;
    runtime.pool.Join([&] {
      while (!run.done() && (status = run.Step()).ok()) observe(run);
    });
    INLAY_RETURN_IF_ERROR(status);
    return std::move(run).TakeOutputs();
  }

  Runtime::State& runtime;
  const std::vector<TensorSpec> inputs;
  const std::vector<TensorSpec> outputs;
  Planner planner;
};

Session::Session(std::unique_ptr<State> state) : state_(std::move(state)) {}

Session::~Session() = default;

absl::StatusOr<std::unique_ptr<Session>> Session::Load(const std::string& path,
                                                       Runtime& runtime) {
  absl::StatusOr<Graph> graph = ReadOnnx(path);
  auto session =
      graph.ok() ? FromGraph(*std::move(graph), runtime) : graph.status();
  if (!session.ok()) return Annotate(session.status(), path);
  return session;
}

absl::StatusOr<std::unique_ptr<Session>> Session::FromGraph(Graph graph,
                                                            Runtime& runtime) {
  INLAY_RETURN_IF_ERROR(Rewrite(graph, runtime.state_->memory_limit));
  auto state = std::make_unique<State>(std::move(graph), *runtime.state_);
  INLAY_RETURN_IF_ERROR(state->planner.PlanAhead());
  return std::unique_ptr<Session>(new Session(std::move(state)));
}

const std::vector<TensorSpec>& Session::inputs() const {
  return state_->inputs;
}

const std::vector<TensorSpec>& Session::outputs() const {
  return state_->outputs;
}

absl::StatusOr<std::vector<Tensor>> Session::Run(
    absl::Span<const NamedTensor> inputs, const RunOptions& options) const {
  return state_->Drive(inputs, options, [](const inlay::Run&) {});
}

absl::StatusOr<std::vector<SegmentReport>> Session::Explain(
    absl::Span<const NamedTensor> inputs) const {
  const Planner& planner = state_->planner;
  std::vector<SegmentReport> reports;
  const auto describe = [&](const inlay::Run& run) {
    if (run.segment() < std::ssize(reports)) return;
    reports.push_back(Describe(planner.graph(),
                               planner.stages().segments[run.segment()],
                               *run.plan()));
  };
  INLAY_RETURN_IF_ERROR(state_->Drive(inputs, {}, describe).status());
  return reports;
}

CacheStats Session::cache_stats() const {
  return state_->planner.cache_stats();
}

}  // namespace inlay
