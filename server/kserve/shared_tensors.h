// Those of a request's tensors that pass through shared memory.
#ifndef SERVER_KSERVE_SHARED_TENSORS_H_
#define SERVER_KSERVE_SHARED_TENSORS_H_
#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "inlay/tensor.h"
#include "proto/inference.pb.h"
#include "server/service/shared_memory.h"

namespace inlay::kserve {

// A tensor's parameters.
inline constexpr char kRegionName[] = "shared_memory_region";
inline constexpr char kRegionBytes[] = "shared_memory_byte_size";
inline constexpr char kRegionOffset[] = "shared_memory_offset";

class SharedTensors {
 public:
  // It holds their regions from then on.
  static absl::StatusOr<SharedTensors> Find(
      const inference::ModelInferRequest& request, const SharedMemory& memory);

  // Inputs go by their places in the request.
  int inputs() const { return static_cast<int>(inputs_.size()); }
  int64_t input_bytes() const { return input_bytes_; }
  bool HasInput(int input) const { return inputs_.contains(input); }
  absl::StatusOr<Tensor> Read(int input, DataType type, IntSpan shape) const;

  // Writes those outputs. The response is left with their places, and with no
  // bytes for them.
  absl::Status Write(inference::ModelInferResponse& response) const;

 private:
  using Parameters =
      google::protobuf::Map<std::string, inference::InferParameter>;

  struct Span {
    std::shared_ptr<const SharedRegion> region;  // Null if it names none.
    uint64_t offset = 0;
    uint64_t bytes = 0;
  };

  static absl::StatusOr<Span> SpanOf(const Parameters& parameters,
                                     const SharedMemory& memory);

  std::map<int, Span> inputs_;
  std::map<std::string, Span> outputs_;
  int64_t input_bytes_ = 0;
};

}  // namespace inlay::kserve

#endif  // SERVER_KSERVE_SHARED_TENSORS_H_
