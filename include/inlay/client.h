// A C++ client for Inlay, or any server of the Open Inference Protocol.
#ifndef INLAY_CLIENT_H_
#define INLAY_CLIENT_H_

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "inlay/tensor.h"

namespace inlay {

class Connection;
class SequenceStream;

// PEM text, not paths.
struct ClientTls {
  std::string authorities;  // Empty means those that the system trusts.
  std::string certificate;  // With `key`, for a server that asks for one.
  std::string key;
};

struct ClientOptions {
  std::optional<ClientTls> tls;  // None means plain text.
  std::string token;             // Sent with every call, as a bearer token.
  // A call that gets UNAVAILABLE, or that the server cancels, is made up to
  // this many times in all, on the next replica. gRPC allows at most 5.
  int attempts = 5;
};

struct CallOptions {
  // The call fails with DEADLINE_EXCEEDED after this long. None means no limit.
  std::optional<std::chrono::milliseconds> timeout;
};

struct ModelCallOptions {
  std::optional<std::chrono::milliseconds> timeout;  // As in CallOptions.
  std::string version;                               // Empty means the newest.
};

struct InferOptions {
  std::optional<std::chrono::milliseconds> timeout;  // As in CallOptions.
  std::vector<std::string> outputs;  // Those wanted, in order. None means all.
  std::string version;               // Empty means the newest.
};

struct StreamOptions {
  std::optional<std::chrono::milliseconds> timeout;  // For all the replies.
  std::vector<std::string> outputs;                  // As in InferOptions.
  std::string version;
  // Such as a language model's "temperature".
  std::map<std::string, std::variant<bool, int64_t, double>> parameters;
};

struct SequenceOptions {
  uint64_t id = 0;  // 0 means a random one.
  std::string version;
};

struct StepOptions {
  std::optional<std::chrono::milliseconds> timeout;  // As in CallOptions.
  std::vector<std::string> outputs;                  // As in InferOptions.
  bool last = false;                                 // Ends the sequence.
};

// The requests of a model that keeps state on the server. They travel on one
// stream, so all reach one replica, and none is retried. After any failure the
// state is gone, and the rest fail too. It may outlive its client, and one
// thread uses it at a time.
class RemoteSequence {
 public:
  RemoteSequence(RemoteSequence&&) noexcept;
  RemoteSequence& operator=(RemoteSequence&&) noexcept;
  // If no step was the last, the server keeps the state until it expires.
  ~RemoteSequence();

  absl::StatusOr<std::vector<NamedTensor>> Infer(
      absl::Span<const NamedTensor> inputs, const StepOptions& options = {});

 private:
  friend class Client;

  explicit RemoteSequence(std::unique_ptr<SequenceStream> stream);

  std::unique_ptr<SequenceStream> stream_;
};

struct ServerInfo {
  std::string name;
  std::string version;
};

struct ModelInfo {
  std::string name;
  std::vector<std::string> versions;
  std::vector<TensorSpec> inputs;  // The protocol does not name axes.
  std::vector<TensorSpec> outputs;
};

// One version of a model, in the server's index.
struct ModelState {
  std::string name;
  std::string version;
  std::string state;   // "READY", "LOADING" or "UNAVAILABLE".
  std::string reason;  // What is wrong with its file, or why it is not served.
};

// Any number of threads may call one client at once; they share its
// connections. Calls block, except InferAsync. An error has the server's own
// code and message, or UNAVAILABLE if the server cannot be reached.
class Client {
 public:
  // `address` is "HOST:PORT", or several IPv4 addresses with commas between
  // them. Calls take turns among those, or among the host's addresses. The
  // first call connects, and a later one reconnects if it must.
  explicit Client(const std::string& address,
                  const ClientOptions& options = {});
  Client(Client&&) noexcept;
  Client& operator=(Client&&) noexcept;

  // Waits for the calls that InferAsync has begun, unless it is in one of their
  // callbacks. Give them timeouts if a server may stall.
  ~Client();

  absl::StatusOr<bool> IsServerReady(const CallOptions& options = {}) const;
  absl::StatusOr<bool> IsModelReady(const std::string& model,
                                    const ModelCallOptions& options = {}) const;

  absl::StatusOr<ServerInfo> DescribeServer(
      const CallOptions& options = {}) const;
  absl::StatusOr<ModelInfo> DescribeModel(
      const std::string& model, const ModelCallOptions& options = {}) const;
  absl::StatusOr<std::vector<ModelState>> ListModels(
      const CallOptions& options = {}) const;

  // The outputs own their memory, and may outlive the client.
  absl::StatusOr<std::vector<NamedTensor>> Infer(
      const std::string& model, absl::Span<const NamedTensor> inputs,
      const InferOptions& options = {}) const;

  // Copies the inputs and returns at once. Unless it fails, `done` is called
  // once, on the client's own thread. That may begin further calls, but others'
  // replies wait for it.
  absl::Status InferAsync(
      const std::string& model, absl::Span<const NamedTensor> inputs,
      std::function<void(absl::StatusOr<std::vector<NamedTensor>>)> done,
      const InferOptions& options = {}) const;

  // For a model that gives several replies to a request, as one that generates
  // text does. Calls `on_reply` with each, on this thread. It is never retried.
  absl::Status InferStream(
      const std::string& model, absl::Span<const NamedTensor> inputs,
      const std::function<void(const std::vector<NamedTensor>&)>& on_reply,
      const StreamOptions& options = {}) const;

  // Nothing is sent until its first step.
  absl::StatusOr<RemoteSequence> StartSequence(
      const std::string& model, const SequenceOptions& options = {}) const;

 private:
  std::unique_ptr<Connection> connection_;
};

}  // namespace inlay

#endif  // INLAY_CLIENT_H_
