#include "engine/session.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <utility>

#include "engine/formats/formats.h"
#include "engine/kernels/target.h"
#include "engine/plan/describe.h"
#include "engine/plan/planner.h"
#include "engine/rewrite/rewrite.h"
#include "engine/run/run.h"
#include "engine/run/scheduler.h"
#include "engine/store/compile_cache.h"
#include "engine/store/hash.h"
#include "engine/tensor/buffer.h"

namespace inlay {
namespace {

// Holds about a thousand plans of a network of a hundred commands.
constexpr int64_t kAmpleCacheBytes = int64_t{256} << 20;

// Leaves out the last `states`.
std::vector<TensorSpec> SpecsOf(absl::Span<const Graph::ValueInfo> infos,
                                int states) {
  infos.remove_suffix(states);
  std::vector<TensorSpec> specs;
  specs.reserve(infos.size());
  for (const Graph::ValueInfo& info : infos) specs.push_back(info.spec);
  return specs;
}

std::vector<NamedTensor> InitialStateOf(const Graph& graph) {
  std::vector<NamedTensor> state;
  for (const auto& [spec, value] :
       absl::MakeSpan(graph.inputs).last(graph.states)) {
    Shape shape;
    for (const Dim& dim : spec.dims.value_or(std::vector<Dim>{{Dim::kAny}}))
      shape.push_back(dim.size == Dim::kAny ? 0 : dim.size);
    state.push_back({spec.name, Tensor::Allocate(spec.type, shape).value()});
  }
  return state;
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
        scheduler(resources, options.batching) {
    if (options.cache_dir.empty()) return;
    store.emplace(Folder(options.cache_dir, options.cache_dir_bytes),
                  absl::StrCat(TargetName(CurrentTarget()), " ",
                               resources.memory.limit()),
                  options.warn_of_cache_dir);
  }

  const Machine machine;
  Cache cache;
  RunResources resources;
  Scheduler scheduler;
  std::optional<CompileCache> store;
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

absl::StatusOr<std::shared_ptr<void>> Runtime::ChargeMemory(int64_t bytes) {
  auto charge = std::make_shared<MemoryBudget::Charge>(state_->resources.memory,
                                                       MemoryBudget::Use::kRun);
  INLAY_RETURN_IF_ERROR(charge->Add(bytes));
  return charge;
}

absl::StatusOr<Tensor> Runtime::BorrowTensor(DataType type,
                                             const Shape& shape) {
  return state_->resources.memory.BorrowTensor(type, shape);
}

std::shared_ptr<void> Runtime::OnPressure(std::function<bool()> free_some) {
  return state_->resources.memory.OnPressure(std::move(free_some));
}

std::string Runtime::InstructionSet() { return TargetFamily(CurrentTarget()); }

Precision Runtime::PrecisionFor(Precision wanted) {
  // The variable lets tests run bfloat16 on any CPU, slowly.
  const bool has_bfloat16 = CurrentTarget() >= Target::kAvx512Bf16 ||
                            std::getenv("INLAY_TEST_EMULATE_BF16") != nullptr;
  return wanted == Precision::kBFloat16 && !has_bfloat16 ? Precision::kFloat32
                                                         : wanted;
}

absl::Status Runtime::LimitInstructionSet(const std::string& name) {
  INLAY_ASSIGN_OR_RETURN(const Target limit, ParseTarget(name));
  LimitTarget(limit);
  return absl::OkStatus();
}

struct Session::State {
  State(Compiled compiled, Runtime::State& shared)
      : runtime(shared),
        inputs(SpecsOf(compiled.graph.inputs, compiled.graph.states)),
        outputs(SpecsOf(compiled.graph.outputs, compiled.graph.states)),
        initial_state(InitialStateOf(compiled.graph)),
        planner(std::move(compiled), shared.cache, shared.resources.memory,
                shared.resources.pool.threads()),
        run_queue(Scheduler::MakeRunQueue(planner)),
        prompt_queue(Scheduler::MakeRunQueue(planner)) {}

  // Takes a request to its end, calling `observe` each time it has advanced.
  template <typename Observer>
  absl::StatusOr<std::vector<Tensor>> RunToEnd(
      absl::Span<const NamedTensor> tensors, const RunOptions& options,
      Observer observe) {
    inlay::Run run(planner, runtime.resources, tensors, options);
    runtime.resources.pool.Join([&] {
      while (!run.ended()) {
        run.Advance();
        observe(run);
      }
    });
    return std::move(run).TakeResult();
  }

  // The same from the initial state, with the next one dropped.
  template <typename Observer>
  absl::StatusOr<std::vector<Tensor>> DriveAfresh(
      absl::Span<const NamedTensor> given, const RunOptions& options,
      Observer observe) {
    if (initial_state.empty()) return RunToEnd(given, options, observe);
    std::vector<NamedTensor> tensors(given.begin(), given.end());
    tensors.insert(tensors.end(), initial_state.begin(), initial_state.end());
    std::vector<Buffer> dropped(initial_state.size());
    RunOptions with_state = options;
    if (options.allocate_output) {
      with_state.allocate_output = [&](int output, size_t bytes) -> void* {
        if (output < std::ssize(outputs))
          return options.allocate_output(output, bytes);
        Buffer& buffer = dropped[output - outputs.size()];
        return buffer.Reserve(static_cast<int64_t>(bytes)).ok() ? buffer.data()
                                                                : nullptr;
      };
    }
    INLAY_ASSIGN_OR_RETURN(std::vector<Tensor> results,
                           RunToEnd(tensors, with_state, observe));
    results.resize(outputs.size());
    return results;
  }

  Runtime::State& runtime;
  const std::vector<TensorSpec> inputs;
  const std::vector<TensorSpec> outputs;
  const std::vector<NamedTensor> initial_state;
  Planner planner;
  const std::shared_ptr<Scheduler::RunQueue> run_queue;
  const std::shared_ptr<Scheduler::RunQueue> prompt_queue;
  std::optional<std::string> key;  // Of its entry in the compile cache.
  RecentShapes warmed_up;
  bool precompiled = false;
};

Session::Session(std::unique_ptr<State> state) : state_(std::move(state)) {}

void Session::KeepShapes() const {
  const std::optional<CompileCache>& store = state_->runtime.store;
  if (!state_->key || !store) return;
  const RecentShapes shapes = state_->planner.recent_shapes();
  if (shapes != state_->warmed_up) store->KeepShapes(*state_->key, shapes);
}

Session::~Session() {
  KeepShapes();
  // The idle blocks may have been sized for this model alone.
  state_->runtime.resources.memory.FreeIdleBlocks();
}

absl::StatusOr<std::unique_ptr<Session>> Session::Load(
    const std::string& path, Runtime& runtime, Precision precision,
    FileStamps* weights, const ReadOptions& options) {
  FileStamps unwanted;
  FileStamps& read = weights != nullptr ? *weights : unwanted;
  auto session =
      runtime.state_->store
          ? ThroughCache(path, runtime, Runtime::PrecisionFor(precision), read,
                         options)
          : FromFile(path, runtime, precision, read, options);
  std::error_code error;
  read.erase(path);
  read.erase(std::filesystem::absolute(path, error));
  if (!session.ok()) return Annotate(session.status(), path);
  return session;
}

absl::StatusOr<std::unique_ptr<Session>> Session::FromFile(
    const std::string& path, Runtime& runtime, Precision precision,
    FileStamps& files, const ReadOptions& options) {
  INLAY_ASSIGN_OR_RETURN(
      Graph graph,
      ReadModel(path, runtime.state_->resources.memory, files, options));
  return FromGraph(std::move(graph), runtime, precision);
}

absl::StatusOr<std::unique_ptr<Session>> Session::ThroughCache(
    const std::string& path, Runtime& runtime, Precision precision,
    FileStamps& files, const ReadOptions& options) {
  const CompileCache& store = *runtime.state_->store;
  std::error_code error;
  const std::string absolute = std::filesystem::absolute(path, error);
  const Format* format = FormatOf(path);
  const std::string reading =
      absl::StrCat(format != nullptr ? format->extension : "", options.Key());
  const auto with_precision = [&](const std::optional<std::string>& content) {
    return content ? std::optional(Hash({*content, PrecisionName(precision)}))
                   : std::nullopt;
  };
  const std::optional<std::string> known =
      with_precision(store.KnownKey(absolute, reading, files));
  std::optional<std::string> key = known;
  std::optional<Compiled> compiled = key ? store.Find(*key) : std::nullopt;
  bool precompiled = true;
  if (!compiled) {
    // Only reading a model shows which files hold its weights.
    INLAY_ASSIGN_OR_RETURN(
        Graph graph,
        ReadModel(absolute, runtime.state_->resources.memory, files, options));
    key = with_precision(store.KeyOfContent(absolute, reading, files));
    if (key && key != known) compiled = store.Find(*key);
    if (!compiled) {
      precompiled = false;
      INLAY_ASSIGN_OR_RETURN(auto session,
                             FromGraph(std::move(graph), runtime, precision));
      // The first process, too, shares the entry's pages.
      if (key && store.Keep(*key, session->state_->planner.Snapshot()))
        compiled = store.Find(*key);
      if (!compiled) return session;
    }
  }
  INLAY_ASSIGN_OR_RETURN(
      auto session, FromCompiled(*std::move(compiled), runtime, precision));
  State& state = *session->state_;
  state.planner.WarmUp(store.FindShapes(key.value_or("")));
  state.warmed_up = state.planner.recent_shapes();
  state.key = key;
  state.precompiled = precompiled;
  return session;
}

const char* Session::PlatformOf(const std::string& path) {
  const Format* format = FormatOf(path);
  return format != nullptr ? format->platform : nullptr;
}

absl::StatusOr<std::unique_ptr<Session>> Session::FromGraph(
    Graph graph, Runtime& runtime, Precision precision) {
  precision = Runtime::PrecisionFor(precision);
  INLAY_RETURN_IF_ERROR(Rewrite(graph, runtime.memory_limit(), precision));
  return FromCompiled({std::move(graph)}, runtime, precision);
}

std::unique_ptr<Session> Session::Empty(Runtime& runtime) {
  return FromGraph({}, runtime).value();
}

absl::StatusOr<std::unique_ptr<Session>> Session::FromCompiled(
    Compiled compiled, Runtime& runtime, Precision precision) {
  compiled.precision = precision;
  auto state = std::make_unique<State>(std::move(compiled), *runtime.state_);
  INLAY_RETURN_IF_ERROR(state->planner.Prepare());
  return std::unique_ptr<Session>(new Session(std::move(state)));
}

const std::vector<TensorSpec>& Session::inputs() const {
  return state_->inputs;
}

const std::vector<TensorSpec>& Session::outputs() const {
  return state_->outputs;
}

int Session::optional_inputs() const {
  return static_cast<int>(state_->planner.main().graph.defaults.size());
}

const std::vector<NamedTensor>& Session::initial_state() const {
  return state_->initial_state;
}

absl::StatusOr<std::vector<Tensor>> Session::Run(
    absl::Span<const NamedTensor> inputs, const RunOptions& options) const {
  return state_->DriveAfresh(inputs, options, [](const inlay::Run&) {});
}

void Session::Submit(Job& job, const RunOptions& options) const {
  Submit({{job, options}});
}

void Session::Submit(absl::Span<const Submission> jobs) const {
  state_->runtime.scheduler.Submit(
      jobs[0].options.is_prompt ? state_->prompt_queue : state_->run_queue,
      jobs);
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
      state_->DriveAfresh(inputs, {.timings = &timings}, describe).status());
  return reports;
}

std::shared_ptr<const Profiler> Session::StartProfile() const {
  return state_->runtime.resources.profilers.Start(&state_->planner);
}

bool Session::precompiled() const { return state_->precompiled; }

CacheStats Session::cache_stats() const {
  return state_->planner.cache_stats();
}

int64_t Session::weight_bytes() const { return state_->planner.weight_bytes(); }

}  // namespace inlay
