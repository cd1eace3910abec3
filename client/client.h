// A C++ client for Inlay, or any server of the Open Inference Protocol.
#ifndef CLIENT_CLIENT_H_
#define CLIENT_CLIENT_H_

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "engine/tensor/tensor.h"

namespace inlay {

struct CallOptions {
  // The call fails with DEADLINE_EXCEEDED after this long. None means no limit.
  std::optional<std::chrono::milliseconds> timeout;
};

struct InferOptions {
  std::optional<std::chrono::milliseconds> timeout;  // As in CallOptions.
  std::vector<std::string> outputs;  // Those wanted, in order. None means all.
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

// Any number of threads may call one client at once; they share a connection.
// Calls block. An error has the server's own code and message, or UNAVAILABLE
// if the server cannot be reached.
class Client {
 public:
  // `address` is "HOST:PORT". The first call connects, and a later one
  // reconnects if it must.
  explicit Client(const std::string& address);
  Client(Client&&) noexcept;
  Client& operator=(Client&&) noexcept;
  ~Client();

  absl::StatusOr<bool> IsServerReady(const CallOptions& options = {}) const;
  absl::StatusOr<bool> IsModelReady(const std::string& model,
                                    const CallOptions& options = {}) const;

  absl::StatusOr<ServerInfo> DescribeServer(
      const CallOptions& options = {}) const;
  absl::StatusOr<ModelInfo> DescribeModel(
      const std::string& model, const CallOptions& options = {}) const;

  // The outputs own their memory, and may outlive the client.
  absl::StatusOr<std::vector<NamedTensor>> Infer(
      const std::string& model, absl::Span<const NamedTensor> inputs,
      const InferOptions& options = {}) const;

 private:
  class Connection;

  std::unique_ptr<Connection> connection_;
};

}  // namespace inlay

#endif  // CLIENT_CLIENT_H_
