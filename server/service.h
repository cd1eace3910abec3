// The service core: what the server does, whatever the transport.
#ifndef SERVER_SERVICE_H_
#define SERVER_SERVICE_H_

#include <chrono>
#include <condition_variable>
#include <mutex>

#include "engine/session.h"
#include "server/infer_call.h"
#include "server/repository.h"

namespace inlay {

class Metrics;

inline constexpr char kServerName[] = "inlay";

// "0.1.0".
const char* ServerVersion();

// Thread-safe.
class Service {
 public:
  // The arguments must outlive this.
  Service(Runtime& runtime, const Repository& repository, Metrics& metrics)
      : runtime_(runtime), repository_(repository), metrics_(metrics) {}

  // Waits for the requests in progress.
  ~Service();

  const Repository& repository() const { return repository_; }

  // True until Drain is called.
  bool ready() const;

  // Returns at once. `call` is answered from the pool, or before this returns
  // if it is refused.
  void Infer(InferCall& call);

  // Refuses new requests with UNAVAILABLE from now on, and waits up to
  // `timeout` for those in progress.
  void Drain(std::chrono::seconds timeout);

 private:
  using Clock = std::chrono::steady_clock;

  // Each successful Admit is matched by one Release.
  absl::Status Admit();
  void Release();

  void Answer(const Model& model, InferCall& call, Clock::time_point arrival);
  void Fail(const Model* model, InferCall& call, const absl::Status& status);

  Runtime& runtime_;
  const Repository& repository_;
  Metrics& metrics_;

  mutable std::mutex mutex_;  // Guards the members below.
  std::condition_variable idle_;
  int in_progress_ = 0;
  bool draining_ = false;
};

}  // namespace inlay

#endif  // SERVER_SERVICE_H_
