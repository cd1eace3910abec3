// What a request asks for, besides its tensors.
#ifndef SERVER_MODEL_PARAMETERS_H_
#define SERVER_MODEL_PARAMETERS_H_

#include <chrono>
#include <cstdint>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/string_view.h"

namespace inlay {

// 0 and "" both mean none.
using SequenceId = std::variant<uint64_t, std::string>;

struct SequenceFlags {
  bool has_id() const { return id != SequenceId() && id != SequenceId(""); }

  SequenceId id;
  bool start = false;
  bool end = false;
};

// Those that only a servable knows, by name. std::monostate stands for a value
// of another kind.
using ParameterValue =
    std::variant<std::monostate, bool, int64_t, double, std::string>;
using ModelParameters = std::vector<std::pair<std::string, ParameterValue>>;

struct RequestParameters {
  uint64_t priority = 0;  // 1 is the highest, and 0 the model's default.
  std::chrono::microseconds timeout{};  // For its time in the queue; or 0.
  SequenceFlags sequence;
  ModelParameters others;
};

struct RequestedOutput {
  absl::string_view name;
  int64_t top_k = 0;  // Above 0, it is sent as that many best classes.
};

}  // namespace inlay

#endif  // SERVER_MODEL_PARAMETERS_H_
