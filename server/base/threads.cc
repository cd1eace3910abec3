#include "server/base/threads.h"

#include <pthread.h>

#include <condition_variable>
#include <csignal>
#include <mutex>
#include <utility>

namespace inlay {

bool SleepFor(Seconds time, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  return !std::condition_variable_any().wait_for(
      lock, stop, time, [&] { return stop.stop_requested(); });
}

std::jthread Periodically(Seconds interval, std::function<void()> chore) {
  return std::jthread(
      [interval, chore = std::move(chore)](const std::stop_token& stop) {
        while (SleepFor(interval, stop)) chore();
      });
}

void BlockSignals() {
  sigset_t signals;
  sigfillset(&signals);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL})
    sigdelset(&signals, fault);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

}  // namespace inlay
