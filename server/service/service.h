// The service core: what the server does, whatever the transport.
#ifndef SERVER_SERVICE_SERVICE_H_
#define SERVER_SERVICE_SERVICE_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "server/admission/admission.h"
#include "server/admission/sequences.h"
#include "server/base/background_pool.h"
#include "server/base/live_credentials.h"
#include "server/base/options.h"
#include "server/base/runtime.h"
#include "server/repository/loader.h"
#include "server/repository/repository.h"
#include "server/service/infer_call.h"
#include "server/service/profile.h"
#include "server/service/request.h"
#include "server/service/shared_memory.h"

namespace inlay {

class Metrics;

enum class CallKind : uint8_t { kInference, kOther };

// What a call needs. Each needs all that the one before does.
enum class Access : uint8_t {
  kOpen,  // Nothing, as for a health check.
  kToken,
  kModels,  // That the first models have loaded: till then, any may yet come.
};

// Thread-safe. Destroying it waits for the requests in progress.
class Service {
 public:
  // It has no models until its loader has loaded some, and no credentials until
  // those have started.
  explicit Service(const ServerOptions& options);
  ~Service();

  const Runtime& runtime() const { return runtime_; }
  Repository& repository() { return repository_; }
  Loader& loader() { return loader_; }
  LiveCredentials& credentials() { return credentials_; }
  SharedMemory& shared_memory() { return shared_memory_; }
  const Policies& policies() const { return policies_; }
  Metrics& metrics() { return *metrics_; }
  Tracer& tracer() { return tracer_; }

  // For decoding and encoding, and for calls that wait: to load a model, or for
  // a profile.
  BackgroundPool& background() { return background_; }
  BackgroundPool& loading_pool() { return loading_pool_; }

  int64_t queue_requests() const { return queue_requests_; }
  int64_t transfer_limit() const { return transfers_.limit(); }
  std::shared_ptr<ClientAccount> NewClient(
      const std::shared_ptr<ClientAccount>& connection = nullptr) {
    return std::make_shared<ClientAccount>(transfers_, connection);
  }

  // False from when a listener has failed, which only a restart mends.
  bool live() const { return live_; }
  void ReportBroken() { live_ = false; }

  // For a server that listens while its first models load.
  bool starting() const { return starting_; }
  void set_starting(bool starting) { starting_ = starting; }

  // Whether Drain has been called.
  bool stopping() const { return admission_.closed(); }
  bool ready() const {
    return live() && !starting() && !stopping() && !loader_.emptied() &&
           (!strict_readiness_ || repository_.ServesAll());
  }

  // These check a call before its message is read, and count what they refuse.
  // `authorization` is that header's value,
  // or empty.
  absl::Status CheckAccess(Access access, absl::string_view authorization);
  absl::Status CheckSize(CallKind kind, int64_t message_bytes);
  int64_t size_limit(CallKind kind) const;

  // Counts a message that the transfer budget has no room for, and returns the
  // error for it.
  absl::Status RefuseForRoom();

  // Counts a call that an API's or a transport's own limit turns away: one
  // whose message is too large, and one of too many that are open.
  void CountTooLarge();
  void CountTooManyCalls();

  // Returns at once. `call` is answered later, or before this returns if it is
  // refused.
  void Infer(InferCall& call);

  // Counts and answers a request that could be read only in part, and ends its
  // sequence.
  void Reject(InferCall& call, const absl::Status& error);

  // Counts one that was not read at all.
  void CountUnread(const absl::Status& error);

  // As ProfileModel, and counted against a limit. It ends early if the model
  // ceases to be served.
  absl::StatusOr<std::vector<ModelProfile>> Profile(
      const ModelHandle& model, double seconds, const std::stop_token& stop);

  // Makes Drain wait for a request that is to be parsed in the background.
  Admission::Permit Await() { return admission_.Await(); }

  // Refuses new requests with UNAVAILABLE from now on, and waits up to
  // `timeout` for those in progress. Returns how many remain.
  int64_t Drain(std::chrono::duration<double> timeout) {
    return admission_.Close(timeout);
  }

 private:
  void NoteServed(const std::string& name, const ModelStatus& status);

  // Submits the request, unless it is refused.
  absl::Status Admit(InferCall& call);

  Tracer tracer_;  // A record may outlast its request's permit.
  LiveCredentials credentials_;
  std::atomic<bool> starting_ = false;
  std::atomic<bool> live_ = true;
  std::atomic<int> profiles_ = 0;
  const bool strict_readiness_;
  const int64_t queue_requests_;
  const Policies policies_;
  Runtime runtime_;
  Repository repository_;
  const int64_t max_message_bytes_;
  Loader loader_;
  SharedMemory shared_memory_;
  Sequences sequences_;
  // A request uses those and the metrics only while it holds a permit, so they
  // go after the admission has waited for those.
  const std::unique_ptr<Metrics> metrics_;
  TransferBudget transfers_;
  BackgroundPool background_;
  BackgroundPool loading_pool_;
  const RequestContext context_;
  Admission admission_;
};

}  // namespace inlay

#endif  // SERVER_SERVICE_SERVICE_H_
