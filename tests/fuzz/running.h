// Loading and running whatever model a fuzzer has made.
#ifndef TESTS_FUZZ_RUNNING_H_
#define TESTS_FUZZ_RUNNING_H_

#include <algorithm>
#include <chrono>
#include <optional>
#include <vector>

#include "engine/session.h"
#include "engine/tensor/sizes.h"
#include "engine/tensor/types.h"
#include "tests/fuzz/fuzzing.h"

namespace inlay {

inline constexpr int64_t kMemoryLimit = 16 << 20;
inline constexpr int64_t kMaxInputBytes = 1 << 20;

inline Runtime& SmallRuntime() {
  static Runtime runtime({.threads = 1, .memory_limit = kMemoryLimit});
  return runtime;
}

// The size chooses, so that the input stays a plain file.
inline Precision PrecisionFor(absl::string_view input) {
  constexpr Precision kPrecisions[] = {Precision::kFloat32, Precision::kFloat32,
                                       Precision::kBFloat16, Precision::kInt8,
                                       Precision::kInt4};
  return kPrecisions[input.size() / 4 % std::size(kPrecisions)];
}

inline std::chrono::steady_clock::time_point Soon() {
  return std::chrono::steady_clock::now() + std::chrono::milliseconds(200);
}

// Open axes get the size `open`. The values are small enough to be indices.
inline std::optional<Tensor> MakeInput(const TensorSpec& spec, int64_t open) {
  Shape shape;
  for (const Dim& dim : spec.dims.value_or(std::vector<Dim>(2)))
    shape.push_back(dim.size == Dim::kAny ? open : dim.size);
  if (CheckedByteSize(spec.type, shape).value_or(INT64_MAX) > kMaxInputBytes)
    return std::nullopt;
  if (spec.type == DataType::kString)
    return Tensor::OfStrings(
               shape, std::vector<absl::string_view>(
                          ElementCount(shape), open == 2 ? "red" : "A é 7"))
        .value();
  Tensor tensor = Tensor::Allocate(spec.type, shape).value();
  VisitType(spec.type, [&]<typename T>(T) {
    std::generate_n(
        tensor.mutable_data<T>(), tensor.size(),
        [&, i = 0]() mutable { return T(static_cast<float>(++i % open)); });
  });
  return tensor;
}

inline void RunWithTwoShapes(const Session& session) {
  for (const int64_t open : {2, 5}) {
    std::vector<NamedTensor> inputs;
    for (const TensorSpec& spec : session.inputs()) {
      const std::optional<Tensor> tensor = MakeInput(spec, open);
      if (!tensor) return;
      inputs.push_back({spec.name, *tensor});
    }
    RequireClear(session.Run(inputs, {.deadline = Soon()}).status());
  }
}

}  // namespace inlay

#endif  // TESTS_FUZZ_RUNNING_H_
