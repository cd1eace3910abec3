#include <algorithm>
#include <filesystem>

#include "engine/tensor/quote.h"
#include "engine/tensor/sizes.h"
#include "engine/tensor/status.h"
#include "proto/wire.h"
#include "server/base/text_file.h"
#include "server/config/sections.h"

namespace inlay {
namespace {

// Far above any sample or initial state, and well within a small container.
constexpr int64_t kMaxSampleBytes = 256 << 20;

}  // namespace

inference::DataType ConfigType(DataType type) {
  if (type == DataType::kString) return inference::TYPE_STRING;
  inference::DataType code = inference::TYPE_INVALID;
  return inference::DataType_Parse(absl::StrCat("TYPE_", WireName(type)), &code)
             ? code
             : inference::TYPE_INVALID;
}

absl::Status CheckType(inference::DataType declared, const TensorSpec& spec) {
  if (declared == inference::TYPE_INVALID || declared == ConfigType(spec.type))
    return absl::OkStatus();
  return Invalid("it is declared as ", inference::DataType_Name(declared),
                 ", but the model has ",
                 inference::DataType_Name(ConfigType(spec.type)));
}

absl::Status CheckShape(IntSpan declared, const TensorSpec& spec) {
  if (!spec.dims || Agree(declared, SizesOf(spec))) return absl::OkStatus();
  return Invalid(
      "its declared shape is ", ShapeString(declared), ", but the model has ",
      ShapeString(SizesOf(spec)),
      declared.size() != spec.dims->size()
          ? "; dims leaves out the first axis only if max_batch_size is above 0"
          : "");
}

absl::StatusOr<Shape> WithBatch(std::optional<int64_t> batch, IntSpan dims) {
  Shape shape(dims.begin(), dims.end());
  if (batch) shape.insert(shape.begin(), *batch);
  Shape least = shape;
  std::ranges::replace(least, Dim::kAny, 1);
  INLAY_RETURN_IF_ERROR(CheckedByteSize(DataType::kBool, least).status());
  return shape;
}

absl::StatusOr<std::string> PathWithin(const std::string& folder,
                                       const std::string& name) {
  const std::filesystem::path path =
      std::filesystem::path(name).lexically_normal();
  if (path.empty() || path.is_absolute() || *path.begin() == ".." ||
      name.find('\0') != std::string::npos)
    return Invalid("expected a file within the model's folder, got ",
                   Quote(name));
  return (folder / path).string();
}

absl::StatusOr<Tensor> SampleTensor(DataType type, const Shape& shape,
                                    const std::string& folder,
                                    const std::string& file,
                                    bool may_be_longer) {
  INLAY_ASSIGN_OR_RETURN(const int64_t bytes, CheckedByteSize(type, shape));
  const absl::Status too_large =
      Invalid("shape ", ShapeString(shape), " is over the limit of ",
              kMaxSampleBytes, " bytes");
  if (bytes > kMaxSampleBytes) return too_large;
  if (file.empty() || bytes == 0) {
    INLAY_ASSIGN_OR_RETURN(Tensor zeros, Tensor::Allocate(type, shape));
    std::fill_n(zeros.mutable_data<char>(), bytes, 0);
    return zeros;
  }
  INLAY_ASSIGN_OR_RETURN(const std::string path, PathWithin(folder, file));
  const bool is_text = type == DataType::kString;
  absl::StatusOr<std::string> data =
      ReadBytes(path, is_text || may_be_longer ? kMaxSampleBytes : bytes);
  if (!data.ok()) return Annotate(data.status(), Quote(file));
  if (!is_text && std::ssize(*data) > bytes) data->resize(bytes);
  const auto whole = std::make_shared<std::string>(*data);
  if (!shape.empty() && WrapRaw(type, IntSpan(shape).subspan(1), *data).ok()) {
    if (std::ssize(*data) > kMaxSampleBytes / shape[0]) return too_large;
    for (int64_t item = 1; item < shape[0]; ++item) *whole += *data;
  }
  absl::StatusOr<Tensor> read = WrapRaw(type, shape, *whole, whole);
  if (!read.ok()) return Annotate(read.status(), Quote(file));
  return read;
}

std::chrono::microseconds Microseconds(uint64_t count) {
  constexpr std::chrono::microseconds kForever = std::chrono::years(10);
  return std::chrono::microseconds(std::min<uint64_t>(count, kForever.count()));
}

}  // namespace inlay
