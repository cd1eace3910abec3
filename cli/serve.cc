#include <pthread.h>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <ctime>
#include <future>

#include "cli/commands.h"
#include "engine/tensor/status.h"
#include "server/log.h"
#include "server/server.h"

namespace inlay::cli {
namespace {

// Loading can be long and cannot be interrupted, but leaves nothing to finish,
// so one of `signals` meanwhile ends the process.
absl::StatusOr<std::unique_ptr<Server>> StartUnlessSignalled(
    const ServerOptions& options, const sigset_t& signals) {
  constexpr std::chrono::milliseconds kUnnoticeableDelay{100};
  constexpr timespec kNoWait{};
  auto starting = std::async(std::launch::async, Server::Start, options);
  while (starting.wait_for(kUnnoticeableDelay) != std::future_status::ready) {
    if (sigtimedwait(&signals, nullptr, &kNoWait) > 0) std::_Exit(EXIT_SUCCESS);
  }
  return starting.get();
}

}  // namespace

absl::Status Serve(const ServerOptions& options) {
  // Threads inherit the mask, so these signals reach only the waits in this
  // file.
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);

  INLAY_ASSIGN_OR_RETURN(const auto server,
                         StartUnlessSignalled(options, signals));
  int received = 0;
  sigwait(&signals, &received);
  LogInfo(received == SIGINT ? "stopping on SIGINT" : "stopping on SIGTERM");
  return absl::OkStatus();
}

}  // namespace inlay::cli
