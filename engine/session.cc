#include "engine/session.h"

#include <algorithm>
#include <utility>

#include "engine/formats/onnx/reader.h"
#include "engine/kernels/target.h"
#include "engine/plan/describe.h"
#include "engine/plan/planner.h"
#include "engine/rewrite/rewrite.h"
#include "engine/run/run.h"
#include "engine/run/scheduler.h"

namespace inlay {
namespace {

// Holds about a thousand plans of a network of a hundred commands.
constexpr int64_t kAmpleCacheBytes = int64_t{256} << 20;

std::vector<TensorSpec> SpecsOf(const std::vector<Graph::Port>& ports) {
  std::vector<TensorSpec> specs;
  specs.reserve(ports.size());
  for (const Graph::Port& port : ports) specs.push_back(port.spec);
  return specs;
}

}  // namespace

struct Runtime::State {
  explicit State(const RuntimeOptions& options)
      : machine(ReadMachine()),
        cache(options.cache_bytes.value_or(
            std::min(kAmpleCacheBytes, machine.memory_bytes.amount / 16))),
        resources(
            options.threads > 0 ? options.threads
                                : static_cast<int>(machine.cpus.amount),
            options.memory_limit.value_or(machine.memory_bytes.amount / 4 * 3)),
        scheduler(resources, options.batching) {}

  const Machine machine;
  Cache cache;
  RunResources resources;
  Scheduler scheduler;
};

Runtime::Runtime(const RuntimeOptions& options)
    : state_(std::make_unique<State>(options)) {}

Runtime::~Runtime() = default;

const Machine& Runtime::machine() const { return state_->machine; }

int Runtime::threads() const { return state_->resources.pool.threads(); }

int64_t Runtime::memory_limit() const {
  return state_->resources.memory.limit();
}

int64_t Runtime::memory_used() const { return state_->resources.memory.used(); }

std::string Runtime::InstructionSet() { return TargetName(); }

absl::Status Runtime::LimitInstructionSet(const std::string& name) {
  return LimitTarget(name);
}

struct Session::State {
  State(Graph graph, Runtime::State& shared)
      : runtime(shared),
        inputs(SpecsOf(graph.inputs)),
        outputs(SpecsOf(graph.outputs)),
        planner(std::move(graph), shared.cache, shared.resources.memory),
        lane(Scheduler::MakeLane(planner)) {}

  // Takes a request to its end, calling `observe` after each step.
  template <typename Observer>
  absl::StatusOr<std::vector<Tensor>> Drive(
      absl::Span<const NamedTensor> tensors, const RunOptions& options,
      Observer observe) {
    inlay::Run run(planner, runtime.resources, tensors, options);
    runtime.resources.pool.Join([&] {
      while (!run.ended()) {
        run.Step();
        observe(run);
      }
    });
    return std::move(run).TakeResult();
  }

  Runtime::State& runtime;
  const std::vector<TensorSpec> inputs;
  const std::vector<TensorSpec> outputs;
  Planner planner;
  const std::shared_ptr<Scheduler::Lane> lane;
};

Session::Session(std::unique_ptr<State> state) : state_(std::move(state)) {}

// The idle blocks may have been sized for this model alone.
Session::~Session() { state_->runtime.resources.memory.FreeIdleBlocks(); }

absl::StatusOr<std::unique_ptr<Session>> Session::Load(const std::string& path,
                                                       Runtime& runtime) {
  absl::StatusOr<Graph> graph =
      ReadOnnx(path, runtime.state_->resources.memory);
  auto session =
      graph.ok() ? FromGraph(*std::move(graph), runtime) : graph.status();
  if (!session.ok()) return Annotate(session.status(), path);
  return session;
}

absl::StatusOr<std::unique_ptr<Session>> Session::FromGraph(Graph graph,
                                                            Runtime& runtime) {
  INLAY_RETURN_IF_ERROR(Rewrite(graph, runtime.memory_limit()));
  auto state = std::make_unique<State>(std::move(graph), *runtime.state_);
  INLAY_RETURN_IF_ERROR(state->planner.Prepare());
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

void Session::Submit(Job& job, const RunOptions& options) const {
  state_->runtime.scheduler.Submit(state_->lane, job, options);
}

absl::StatusOr<std::vector<SegmentReport>> Session::Explain(
    absl::Span<const NamedTensor> inputs) const {
  std::vector<SegmentReport> reports;
  const auto describe = [&](const inlay::Run& run) {
    if (run.ended() || run.plan_number() < std::ssize(reports)) return;
    const Flow& flow = run.flow();
    reports.push_back(Describe(flow.body().graph, flow.segment(), *run.plan()));
  };
  std::vector<CommandTiming> timings;  // Only a timed run numbers its plans.
  INLAY_RETURN_IF_ERROR(
      state_->Drive(inputs, {.timings = &timings}, describe).status());
  return reports;
}

CacheStats Session::cache_stats() const {
  return state_->planner.cache_stats();
}

int64_t Session::weight_bytes() const { return state_->planner.weight_bytes(); }

}  // namespace inlay
