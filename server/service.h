// The service core: what the server does, whatever the transport.
#ifndef SERVER_SERVICE_H_
#define SERVER_SERVICE_H_

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "engine/session.h"
#include "server/admission.h"
#include "server/infer_call.h"
#include "server/loader.h"
#include "server/options.h"
#include "server/repository.h"
#include "server/sequences.h"

namespace inlay {

class Metrics;

// Thread-safe. Destroying it waits for the requests in progress.
class Service {
 public:
  // It has no models until its loader has loaded some. With an empty `token`,
  // none is asked for.
  Service(const ServerOptions& options, std::string token);

  const Runtime& runtime() const { return runtime_; }
  const Repository& repository() const { return repository_; }
  Loader& loader() { return loader_; }
  const std::shared_ptr<Metrics>& metrics() const { return metrics_; }
  int64_t max_message_bytes() const { return max_message_bytes_; }

  int64_t queue_bytes() const { return admission_.limits().bytes; }

  // Whether Drain has been called.
  bool stopping() const { return admission_.closed(); }
  bool ready() const {
    return !stopping() && (!strict_readiness_ || repository_.ServesAll());
  }

  // Checks a call before its message is read. Only health checks are exempt.
  // `authorization` is that header's value, or empty.
  absl::Status Screen(absl::string_view authorization, int64_t message_bytes);

  // Returns at once. `call` is answered later, or before this returns if it is
  // refused.
  void Infer(InferCall& call);

  // Counts and answers a request that could be read only in part, and ends its
  // sequence.
  void Reject(InferCall& call, const absl::Status& error);

  // Counts one that was not read at all.
  void CountUnread(const absl::Status& error);

  // Refuses new requests with UNAVAILABLE from now on, and waits up to
  // `timeout` for those in progress. Returns how many remain.
  int64_t Drain(std::chrono::duration<double> timeout) {
    return admission_.Close(timeout);
  }

 private:
  // Submits the request, unless it is refused.
  absl::Status Admit(InferCall& call);

  const std::string token_;
  const bool strict_readiness_;
  const bool triton_compat_;
  Runtime runtime_;
  Repository repository_;
  const int64_t max_message_bytes_;
  Loader loader_;
  Sequences sequences_;
  // A request uses those and the metrics only while it holds a ticket, so they
  // go after the admission has waited for those.
  std::shared_ptr<Metrics> metrics_;
  Admission admission_;
};

}  // namespace inlay

#endif  // SERVER_SERVICE_H_
