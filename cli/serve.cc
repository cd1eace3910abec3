#include <pthread.h>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <ctime>
#include <future>
#include <memory>

#include "absl/strings/str_join.h"
#include "cli/commands.h"
#include "engine/tensor/status.h"
#include "server/base/log.h"
#include "server/server.h"
#include "server/tracing/environment.h"

namespace inlay::cli {
namespace {

using Seconds = std::chrono::duration<double>;

// After the exit timeout, for the replies and cancellations to be sent.
constexpr Seconds kClosingTime{1.5};

// Returns false if one of `signals` comes first, or `limit` passes.
template <typename T>
bool Finishes(const std::future<T>& work, const sigset_t& signals,
              Seconds limit = Seconds::max()) {
  constexpr std::chrono::milliseconds kUnnoticeableDelay{100};
  constexpr timespec kNoWait{};
  const auto start = std::chrono::steady_clock::now();
  while (work.wait_for(kUnnoticeableDelay) != std::future_status::ready) {
    if (sigtimedwait(&signals, nullptr, &kNoWait) > 0 ||
        std::chrono::steady_clock::now() - start > limit) {
      return false;
    }
  }
  return true;
}

void SetUpLog(const ServeFlags& flags) {
  SetLogFormat(flags.log_format);
  LogFilter filter = flags.log_filter;
  filter.info &= flags.log_level <= LogLevel::kInfo;
  filter.warning &= flags.log_level <= LogLevel::kWarning;
  SetLogFilter(filter);
}

absl::StatusOr<std::unique_ptr<Server>> StartServer(ServeFlags flags) {
  TraceOptions& tracing = flags.server.tracing =
      TraceOptionsFromEnvironment(flags.otlp_endpoint);
  INLAY_RETURN_IF_ERROR(
      ApplyTraceConfig(flags.trace_config, tracing, flags.skipped));
  if (flags.trace_rate) {
    tracing.sampling.ratio = Sampling::RatioFor(*flags.trace_rate);
    if (tracing.url.empty()) flags.skipped.emplace_back("--trace-rate");
  }
  if (!flags.skipped.empty())
    Log(LogLevel::kWarning, "skipping flags that have no effect here",
        {{"flags", absl::StrJoin(flags.skipped, " ")}});
  return Server::Start(flags.server);
}

}  // namespace

// Neither a load nor a command can be interrupted, but neither leaves anything
// to clean up. So where one is in the way, the process simply ends.
absl::Status Serve(const ServeFlags& flags) {
  SetUpLog(flags);
  // Threads inherit the mask, so these signals reach only the waits in this
  // file.
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  sigset_t with_reload = signals;
  sigaddset(&with_reload, SIGHUP);
  pthread_sigmask(SIG_BLOCK, &with_reload, nullptr);

  auto starting = std::async(std::launch::async, StartServer, flags);
  if (!Finishes(starting, signals)) std::_Exit(EXIT_SUCCESS);
  absl::StatusOr<std::unique_ptr<Server>> server = starting.get();
  if (!server.ok() && flags.log_format == LogFormat::kJson) {
    LogUnfiltered(LogLevel::kError, "cannot start",
                  {{"reason", server.status().message()}});
    FlushLog();
    std::_Exit(EXIT_FAILURE);
  }
  INLAY_RETURN_IF_ERROR(server.status());

  int received = 0;
  while (sigwait(&with_reload, &received) == 0 && received == SIGHUP) {
    Log(LogLevel::kInfo, "reloading on SIGHUP");
    (*server)->ReloadCredentials();
  }
  Log(LogLevel::kInfo,
      received == SIGINT ? "stopping on SIGINT" : "stopping on SIGTERM");
  const auto stopping =
      std::async(std::launch::async, [&] { (*server)->Stop(); });
  // Supervisors may send SIGTERM twice. A second Ctrl-C means to stop at once.
  sigdelset(&signals, SIGTERM);
  if (!Finishes(stopping, signals,
                Seconds(flags.server.exit_timeout_seconds) + kClosingTime)) {
    Log(LogLevel::kWarning, "exiting with work still in progress");
  }
  FlushLog();
  std::_Exit(EXIT_SUCCESS);
}

}  // namespace inlay::cli
