#include <chrono>
#include <fstream>
#include <iostream>
#include <memory>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "cli/commands.h"
#include "cli/file.h"
#include "cli/inputs.h"
#include "cli/json.h"
#include "cli/measurement.h"
#include "cli/text.h"
#include "engine/session.h"
#include "engine/tensor/buffer.h"
#include "engine/tensor/status.h"

namespace inlay::cli {
namespace {

// The fewest that have a median apart from both ends.
constexpr size_t kMinRuns = 3;

class Stopwatch {
 public:
  double ms() const {
    return std::chrono::duration<double, std::milli>(Clock::now() - start_)
        .count();
  }

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point start_ = Clock::now();
};

std::string CpuName() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    if (line.starts_with("model name")) {
      return std::string(
          absl::StripAsciiWhitespace(line.substr(line.find(':') + 1)));
    }
  }
  return "unknown CPU";
}

// Times warm runs of one model on one set of inputs.
class Benchmark {
 public:
  Benchmark(const Session& session, absl::Span<const NamedTensor> inputs)
      : session_(session), inputs_(inputs), outputs_(session.outputs().size()) {
    // Memory for the outputs is the caller's, and is not part of the time.
    options_.allocate_output = [this](int output, size_t bytes) {
      Buffer& buffer = outputs_[output];
      return buffer.Reserve(static_cast<int64_t>(bytes)).ok() ? buffer.data()
                                                              : nullptr;
    };
  }

  // Makes later runs record when each command ran.
  absl::Status Trace() {
    INLAY_ASSIGN_OR_RETURN(segments_, session_.Explain(inputs_));
    options_.timings = &timings_;
    return absl::OkStatus();
  }

  // Returns the milliseconds that it took.
  absl::StatusOr<double> RunOnce() {
    timings_.clear();
    const Stopwatch watch;
    INLAY_RETURN_IF_ERROR(session_.Run(inputs_, options_).status());
    return watch.ms();
  }

  absl::StatusOr<Latencies> Measure(double budget_ms, bool profiles) {
    const Stopwatch warm_up;
    do {
      INLAY_RETURN_IF_ERROR(RunOnce().status());
    } while (warm_up.ms() < budget_ms * kWarmUpShare);

    if (profiles) profiler_ = session_.StartProfile();
    std::vector<double> samples;
    const Stopwatch watch;
    while (samples.size() < kMinRuns ||
           (watch.ms() < budget_ms && samples.size() < kMaxSamples)) {
      INLAY_ASSIGN_OR_RETURN(const double ms, RunOnce());
      samples.push_back(ms);
    }
    return SummarizeLatencies(std::move(samples));
  }

  // These two come after Measure.
  Profile MeanProfile() const { return SummarizeProfile(profiler_->totals()); }
  absl::StatusOr<std::string> LastTrace() const {
    for (const CommandTiming& timing : timings_) {
      if (timing.segment >= std::ssize(segments_) ||
          timing.command >= std::ssize(segments_[timing.segment].commands)) {
        return absl::FailedPreconditionError(
            "cannot trace a model whose plan changes from run to run");
      }
    }
    return TraceJson(segments_, timings_);
  }

 private:
  const Session& session_;
  absl::Span<const NamedTensor> inputs_;
  std::vector<Buffer> outputs_;
  RunOptions options_;
  std::vector<SegmentReport> segments_;
  std::vector<CommandTiming> timings_;
  std::shared_ptr<const Profiler> profiler_;
};

void PrintMeasurement(const Measurement& result) {
  std::cout << result.model << '\n' << DescribeTensors(result.inputs);
  if (result.profile) std::cout << FormatProfile(*result.profile);
  const Latencies& times = result.latencies;
  std::cout << absl::StrFormat("\n%s, %s, threads: %d\n", result.cpu,
                               result.instruction_set, result.threads)
            << absl::StrFormat(
                   "load %.1f ms, first run %.3f ms, then %d runs:\n",
                   result.load_ms, result.first_run_ms, times.runs)
            << FormatLatencies(times) << '\n';
}

}  // namespace

absl::Status BenchFile(const BenchFlags& flags) {
  // A trace that cannot be written should not cost a whole measurement.
  if (!flags.trace.empty()) INLAY_RETURN_IF_ERROR(WriteFile(flags.trace, {}));
  Runtime runtime({.threads = flags.local.threads});
  Measurement result{.model = flags.local.file,
                     .cpu = CpuName(),
                     .instruction_set = Runtime::InstructionSet(),
                     .threads = runtime.threads()};
  const Stopwatch loading;
  INLAY_ASSIGN_OR_RETURN(const auto session, LoadLocal(flags.local, runtime));
  result.load_ms = loading.ms();
  INLAY_ASSIGN_OR_RETURN(
      result.inputs,
      MakeInputs(session->inputs(), flags.local.inputs, flags.shapes));

  Benchmark benchmark(*session, result.inputs);
  INLAY_ASSIGN_OR_RETURN(result.first_run_ms, benchmark.RunOnce());
  if (!flags.trace.empty()) INLAY_RETURN_IF_ERROR(benchmark.Trace());
  INLAY_ASSIGN_OR_RETURN(
      result.latencies, benchmark.Measure(flags.seconds * 1000, flags.profile));
  if (flags.profile) result.profile = benchmark.MeanProfile();

  if (flags.json) {
    std::cout << MeasurementJson(result);
  } else {
    PrintMeasurement(result);
  }
  if (flags.trace.empty()) return absl::OkStatus();
  INLAY_ASSIGN_OR_RETURN(const std::string trace, benchmark.LastTrace());
  return WriteFile(flags.trace, {trace});
}

}  // namespace inlay::cli
