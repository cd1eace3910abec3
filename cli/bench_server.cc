#include <algorithm>
#include <atomic>
#include <chrono>
#include <csignal>
#include <iostream>
#include <utility>

#include "absl/strings/str_format.h"
#include "cli/commands.h"
#include "cli/inputs.h"
#include "cli/json.h"
#include "cli/load_generator.h"
#include "cli/text.h"
#include "engine/tensor/status.h"
#include "inlay/client.h"

namespace inlay::cli {
namespace {

// The protocol does not name axes. Taking open axes in the same position to be
// one lets a mask follow its token ids.
void NameOpenAxes(std::vector<TensorSpec>& specs) {
  for (TensorSpec& spec : specs) {
    for (size_t axis = 0; spec.dims && axis < spec.dims->size(); ++axis) {
      Dim& dim = (*spec.dims)[axis];
      if (dim.size == Dim::kAny) dim.name = absl::StrCat("axis", axis);
    }
  }
}

// Keeps this program's memory bounded when the server stops answering.
int64_t MostUnanswered(absl::Span<const Inputs> requests) {
  constexpr int64_t kMaxBytes = int64_t{1} << 30;
  constexpr int64_t kBytesPerCall = 16 << 10;  // What gRPC holds for one.
  int64_t largest = 0;
  for (const Inputs& inputs : requests) {
    largest = std::max(largest, ByteSize(inputs));
  }
  return std::max<int64_t>(1, kMaxBytes / (largest + kBytesPerCall));
}

void PrintProgress(double elapsed, const LoadResult& second) {
  std::string line = absl::StrFormat("%4.0f s  %8.1f requests/s", elapsed,
                                     second.requests_per_second);
  if (second.latencies) {
    absl::StrAppendFormat(&line, "  p50 %.4g ms  p99 %.4g ms",
                          second.latencies->p50_ms, second.latencies->p99_ms);
  }
  for (const auto& [code, outcome] : second.outcomes) {
    if (code == absl::StatusCode::kOk) continue;
    absl::StrAppend(&line, "  ", outcome.count, " ",
                    absl::StatusCodeToString(code));
  }
  if (second.unsent > 0) absl::StrAppend(&line, "  ", second.unsent, " unsent");
  std::cerr << line << '\n';
}

void PrintResult(const BenchFlags& flags, absl::Span<const Inputs> requests,
                 const LoadResult& result) {
  std::cout << flags.local.file << " at " << flags.remote.server << ", "
            << (flags.rate > 0 ? absl::StrCat(flags.rate, " requests a second")
                               : absl::StrCat(flags.concurrency, " at a time"));
  if (requests.size() > 1) {
    std::cout << "; the first of " << requests.size() << " sets of shapes:";
  }
  Table outcomes("rll");
  for (const auto& [code, outcome] : result.outcomes) {
    outcomes.Add({absl::StrCat(outcome.count), absl::StatusCodeToString(code),
                  outcome.message});
  }
  if (result.unsent > 0) {
    outcomes.Add({absl::StrCat(result.unsent), "unsent",
                  "too many were unanswered, or this program fell behind"});
  }
  std::cout << '\n'
            << DescribeTensors(requests.front()) << "Answers\n"
            << outcomes.ToString()
            << absl::StrFormat("%.1f requests/s succeeded over %.4g s\n",
                               result.requests_per_second, result.seconds);
  if (result.latencies) std::cout << FormatLatencies(*result.latencies) << '\n';
}

}  // namespace

absl::Status BenchServer(const BenchFlags& flags) {
  if (flags.seconds == 0)
    return Invalid("with --server, --seconds must be above 0");
  if (flags.local.precision != Precision::kFloat32 || flags.local.threads != 0)
    PrintNote(
        "--precision and --threads do nothing here; the server has its own");
  const std::string& model = flags.local.file;
  const InferOptions options = {
      .timeout = std::chrono::ceil<std::chrono::milliseconds>(
          std::chrono::duration<double>(flags.timeout_seconds))};
  INLAY_ASSIGN_OR_RETURN(const Client client, MakeClient(flags.remote));
  // A short --timeout is meant for the load, and not for connecting.
  const auto patience = std::max<std::chrono::milliseconds>(
      *options.timeout, std::chrono::minutes(1));
  INLAY_ASSIGN_OR_RETURN(ModelInfo info,
                         client.DescribeModel(model, {patience}));
  NameOpenAxes(info.inputs);
  INLAY_ASSIGN_OR_RETURN(
      const std::vector<Inputs> requests,
      DrawInputs(info.inputs, flags.local.inputs, flags.shapes));
  // A mistake in the flags should not cost a whole measurement.
  const absl::Status probe =
      client.Infer(model, requests.front(), {patience}).status();
  if (absl::IsInvalidArgument(probe)) return probe;

  // The first Ctrl-C gives the results so far, and a second ends the program.
  static std::atomic<bool> interrupted;
  std::signal(SIGINT, [](int) {
    interrupted = true;
    std::signal(SIGINT, SIG_DFL);
  });
  const Load load = {.concurrency = flags.rate > 0 ? MostUnanswered(requests)
                                                   : flags.concurrency,
                     .rate = flags.rate,
                     .seconds = flags.seconds,
                     .interrupted = &interrupted};
  const Sender send = [&](int64_t number, auto done) {
    return client.InferAsync(
        model, requests[number % requests.size()],
        [done = std::move(done)](const auto& outputs) {
          done(outputs.status());
        },
        options);
  };
  double elapsed = 0;
  INLAY_ASSIGN_OR_RETURN(
      const LoadResult result,
      GenerateLoad(load, send, [&](const LoadResult& second) {
        PrintProgress(elapsed += second.seconds, second);
      }));
  if (flags.json) {
    std::cout << LoadJson(model, result);
  } else {
    PrintResult(flags, requests, result);
  }
  if (result.outcomes.contains(absl::StatusCode::kOk)) return absl::OkStatus();
  return absl::UnavailableError("no request succeeded");
}

}  // namespace inlay::cli
