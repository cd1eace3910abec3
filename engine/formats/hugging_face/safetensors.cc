#include "engine/formats/hugging_face/safetensors.h"

#include <algorithm>
#include <fstream>
#include <vector>

#include "engine/tensor/quote.h"
#include "engine/tensor/sizes.h"
#include "engine/tensor/status.h"

namespace inlay {
namespace {

absl::StatusOr<DataType> FloatTypeNamed(const std::string& name) {
  if (name == "F32") return DataType::kFloat32;
  if (name == "F16") return DataType::kFloat16;
  if (name == "BF16") return DataType::kBFloat16;
  return Unsupported("expected the type F32, F16 or BF16, got ", Quote(name));
}

template <typename Half>
void WidenInto(const Tensor& halves, Tensor& floats) {
  std::ranges::transform(halves.values<Half>(), floats.mutable_data<float>(),
                         [](Half half) { return static_cast<float>(half); });
}

}  // namespace

absl::StatusOr<Safetensors> Safetensors::Open(
    FolderFiles& files, absl::Span<const std::string> names,
    MemoryBudget::Charge& charge) {
  Safetensors weights(charge);
  for (const std::string& name : names) {
    INLAY_ASSIGN_OR_RETURN(const std::string path, files.PathOf(name));
    if (const absl::Status read = weights.ReadHeader(path); !read.ok())
      return Annotate(read, name);
  }
  return weights;
}

absl::Status Safetensors::ReadHeader(const std::string& path) {
  constexpr uint64_t kMaxHeaderBytes = 100'000'000;  // The format's own limit.
  constexpr int64_t kMaxValues = 1'000'000;  // A tensor takes about ten.
  std::ifstream file(path, std::ios::binary | std::ios::ate);
  const int64_t size = file.tellg();
  uint64_t length = 0;
  if (!file.seekg(0).read(reinterpret_cast<char*>(&length), sizeof(length)) ||
      length > std::min<uint64_t>(kMaxHeaderBytes, size - sizeof(length)))
    return Invalid("not a safetensors file, or truncated");
  std::string text(length, '\0');
  file.read(text.data(), std::ssize(text));
  INLAY_ASSIGN_OR_RETURN(const JsonDocument header,
                         JsonDocument::Parse(text, kMaxValues));
  const auto start = static_cast<int64_t>(sizeof(length) + length);
  for (const auto& [name, fields] : header.root().Members()) {
    if (name == "__metadata__") continue;
    Entry entry{.path = path, .type = std::string(fields["dtype"].String())};
    for (const JsonValue& extent : fields["shape"].Items())
      entry.shape.push_back(extent.Int(0, INT64_MAX));
    const std::vector<JsonValue> range = fields["data_offsets"].Items();
    if (range.size() != 2) fields["data_offsets"].Expected("a list of two");
    INLAY_RETURN_IF_ERROR(header.status());
    const int64_t begin = range[0].Int(0, INT64_MAX);
    entry.offset = start + begin;
    entry.bytes = range[1].Int(begin, INT64_MAX) - begin;
    if (entry.offset + entry.bytes > size) {
      return Invalid("the file is truncated: it has ", size, " bytes, but ",
                     Quote(name), " ends at ", entry.offset + entry.bytes);
    }
    if (!entries_.emplace(name, std::move(entry)).second)
      return Invalid(Quote(name), " is also in another file");
  }
  return header.status();
}

absl::StatusOr<Tensor> Safetensors::Read(const std::string& name,
                                         IntSpan shape) const {
  INLAY_ASSIGN_OR_RETURN(const Tensor stored, ReadStored(name, shape));
  if (stored.type() == DataType::kFloat32) return stored;
  INLAY_RETURN_IF_ERROR(charge_->Add(stored.byte_size()));
  INLAY_ASSIGN_OR_RETURN(Tensor floats,
                         Tensor::Allocate(DataType::kFloat32, stored.shape()));
  if (stored.type() == DataType::kFloat16) {
    WidenInto<Float16>(stored, floats);
  } else {
    WidenInto<BFloat16>(stored, floats);
  }
  return floats;
}

absl::StatusOr<Tensor> Safetensors::ReadStored(const std::string& name,
                                               IntSpan shape) const {
  const auto found = entries_.find(name);
  if (found == entries_.end())
    return Invalid("the weights have no tensor ", Quote(name));
  const Entry& entry = found->second;
  const auto fits = [](int64_t wanted, int64_t extent) {
    return wanted == Dim::kAny ? extent > 0 : wanted == extent;
  };
  absl::StatusOr<Tensor> tensor =
      std::ranges::equal(shape, entry.shape, fits)
          ? ReadEntry(entry)
          : Invalid("its config implies the shape ", ShapeString(shape),
                    ", but it has ", ShapeString(entry.shape));
  if (!tensor.ok()) return Annotate(tensor.status(), "tensor " + Quote(name));
  return tensor;
}

absl::StatusOr<Tensor> Safetensors::ReadEntry(const Entry& entry) const {
  INLAY_ASSIGN_OR_RETURN(const DataType type, FloatTypeNamed(entry.type));
  INLAY_ASSIGN_OR_RETURN(const int64_t bytes,
                         CheckedByteSize(type, entry.shape));
  if (bytes != entry.bytes) {
    return Invalid("expected ", bytes, " bytes for ", entry.type, " ",
                   ShapeString(entry.shape), ", got ", entry.bytes);
  }
  INLAY_RETURN_IF_ERROR(charge_->Add(bytes));
  INLAY_ASSIGN_OR_RETURN(Tensor stored, Tensor::Allocate(type, entry.shape));
  std::ifstream file(entry.path, std::ios::binary);
  if (!file.seekg(entry.offset).read(stored.mutable_data<char>(), bytes))
    return Invalid("it could not be read to its end");
  return stored;
}

}  // namespace inlay
