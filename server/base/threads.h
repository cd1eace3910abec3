// What the server's own threads have in common.
#ifndef SERVER_BASE_THREADS_H_
#define SERVER_BASE_THREADS_H_

#include <chrono>
#include <functional>
#include <stop_token>
#include <thread>

namespace inlay {

using Seconds = std::chrono::duration<double>;

// Returns false, at once, if it is stopped.
bool SleepFor(Seconds time, const std::stop_token& stop);

// Calls `chore` after each `interval`, until the result is destroyed.
std::jthread Periodically(Seconds interval, std::function<void()> chore);

// For a thread that writes to sockets, pipes or the log's file: blocks all but
// faults. A write that cannot succeed then only fails, and the signals that
// stop or reload the server go to the thread that waits for them.
void BlockSignals();

}  // namespace inlay

#endif  // SERVER_BASE_THREADS_H_
