// Runs ONNX, MNN and TFLite models in this process.
#ifndef INLAY_ENGINE_H_
#define INLAY_ENGINE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "inlay/precision.h"
#include "inlay/tensor.h"

namespace inlay {

class Runtime;
class Session;

struct EngineOptions {
  int threads = 0;  // 0 is one for each CPU that the process may use.
  // Bounds all weights and working memory. By default, three quarters of the
  // memory that the process may use.
  std::optional<int64_t> memory_limit;
  std::string cache_dir;  // If set, compiled models are kept there.
};

struct LoadOptions {
  Precision precision = Precision::kFloat32;
};

// A model that has been loaded. Copies share it, and may outlive their engine.
// Any number of threads may call it at once.
class Network {
 public:
  const std::vector<TensorSpec>& inputs() const;
  const std::vector<TensorSpec>& outputs() const;

  // Takes the inputs in any order, and never writes them. The outputs own their
  // memory. Inputs that do not suit the model are INVALID_ARGUMENT.
  absl::StatusOr<std::vector<NamedTensor>> Run(
      absl::Span<const NamedTensor> inputs) const;

 private:
  friend class Engine;

  explicit Network(std::shared_ptr<const Session> session)
      : session_(std::move(session)) {}

  std::shared_ptr<const Session> session_;
};

// One pool of threads and one memory budget, for any number of models.
// Thread-safe.
class Engine {
 public:
  explicit Engine(const EngineOptions& options = {});

  // The file's extension gives its format. A model with unsupported operators
  // is UNIMPLEMENTED, and the message lists them.
  absl::StatusOr<Network> Load(const std::string& path,
                               const LoadOptions& options = {}) const;

 private:
  std::shared_ptr<Runtime> runtime_;
};

}  // namespace inlay

#endif  // INLAY_ENGINE_H_
