// The input is a model's file; or for a folder, its config.json, a zero byte
// and its model.safetensors. It is read, and then planned and run for two sets
// of shapes.
#include <algorithm>
#include <chrono>
#include <optional>
#include <type_traits>
#include <vector>

#include "absl/strings/str_split.h"
#include "engine/session.h"
#include "engine/tensor/sizes.h"
#include "engine/tensor/types.h"
#include "tests/fuzz/fuzzing.h"

namespace inlay {
namespace {

constexpr int64_t kMemoryLimit = 16 << 20;
constexpr int64_t kMaxInputBytes = 1 << 20;
constexpr auto kPatience = std::chrono::milliseconds(200);

// Open axes get the size `open`. The values are small enough to be indices.
std::optional<Tensor> MakeInput(const TensorSpec& spec, int64_t open) {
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

// Returns the model's path.
const char* Save(absl::string_view input) {
#ifdef INLAY_MODEL_FOLDER
  const std::pair<absl::string_view, absl::string_view> files =
      absl::StrSplit(input, absl::MaxSplits('\0', 1));
  Replace("config.json", files.first);
  Replace("model.safetensors", files.second);
  return ".";
#else
  Replace(INLAY_MODEL_FILE, input);
  return INLAY_MODEL_FILE;
#endif
}

}  // namespace

void Fuzz(absl::string_view input) {
  static Runtime runtime({.threads = 1, .memory_limit = kMemoryLimit});
  // The size chooses, so that the input stays a plain file.
  constexpr Precision kPrecisions[] = {Precision::kFloat32, Precision::kFloat32,
                                       Precision::kBFloat16, Precision::kInt8,
                                       Precision::kInt4};
  const auto session = Session::Load(
      Save(input), runtime, kPrecisions[input.size() / 4 % 4], nullptr,
      {.folder = {.pooling = Pooling::kMean, .adds_text_output = true}});
  if (!session.ok()) return RequireClear(session.status());
  for (const int64_t open : {2, 5}) {
    std::vector<NamedTensor> inputs;
    for (const TensorSpec& spec : (*session)->inputs()) {
      const std::optional<Tensor> tensor = MakeInput(spec, open);
      if (!tensor) return;
      inputs.push_back({spec.name, *tensor});
    }
    const auto deadline = std::chrono::steady_clock::now() + kPatience;
    RequireClear((*session)->Run(inputs, {.deadline = deadline}).status());
  }
}

}  // namespace inlay
