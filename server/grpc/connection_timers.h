// Says when a gRPC connection is too old, or has been silent for too long.
#ifndef SERVER_GRPC_CONNECTION_TIMERS_H_
#define SERVER_GRPC_CONNECTION_TIMERS_H_

#include <chrono>

#include "server/base/options.h"

namespace inlay {

// It only keeps the times; its connection sets the alarms, and acts.
class ConnectionTimers {
 public:
  using Clock = std::chrono::steady_clock;

  struct Due {
    bool leave = false;  // The client should be asked to connect anew.
    bool ping = false;
    bool close = false;      // It has not answered the ping.
    Clock::time_point next;  // When to check again.
  };

  ConnectionTimers(const ConnectionTimes& times, Clock::time_point now);

  // Any bytes from the client answer a ping.
  void NoteHeard(Clock::time_point now) { heard_ = now; }

  // Takes it that what is due will be done.
  Due Check(Clock::time_point now, bool has_calls);

 private:
  const ConnectionTimes times_;
  Clock::time_point too_old_ = Clock::time_point::max();
  Clock::time_point heard_;
  Clock::time_point pinged_;
};

}  // namespace inlay

#endif  // SERVER_GRPC_CONNECTION_TIMERS_H_
