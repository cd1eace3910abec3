#include <pthread.h>

#include <csignal>

#include "cli/commands.h"
#include "engine/tensor/status.h"
#include "server/log.h"
#include "server/server.h"

namespace inlay::cli {

absl::Status Serve(const ServerOptions& options) {
  // Threads inherit the mask, so these signals reach only the sigwait below.
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);

  INLAY_ASSIGN_OR_RETURN(const auto server, Server::Start(options));
  int received = 0;
  sigwait(&signals, &received);
  LogInfo(received == SIGINT ? "stopping on SIGINT" : "stopping on SIGTERM");
  return absl::OkStatus();
}

}  // namespace inlay::cli
