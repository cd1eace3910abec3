#include "cli/npy.h"

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "absl/strings/match.h"
#include "cli/file.h"
#include "cli/npy_header.h"
#include "engine/tensor/sizes.h"
#include "engine/tensor/status.h"
#include "proto/wire.h"

namespace inlay::cli {
namespace {

// A file is the magic, two bytes of version, the header's little-endian length
// (two bytes in version 1, and four after), the header, and the elements.
constexpr absl::string_view kMagic = "\x93NUMPY";
constexpr absl::string_view kZipMagic = "PK";

// Only structured arrays need more than version 1 can hold.
constexpr uint32_t kMaxHeaderBytes = UINT16_MAX;

// NumPy pads the header so that the elements start at a multiple of this.
constexpr int64_t kDataAlignment = 64;

absl::Status RequireAll(size_t bytes, size_t count, absl::string_view what) {
  if (count >= bytes) return absl::OkStatus();
  return Invalid("truncated: expected ", bytes, " bytes of ", what, ", got ",
                 count);
}

absl::Status ReadExactly(FileReader& file, void* data, size_t bytes,
                         absl::string_view what) {
  INLAY_ASSIGN_OR_RETURN(const size_t count, file.Read(data, bytes));
  return RequireAll(bytes, count, what);
}

absl::Status ReadMagic(FileReader& file) {
  std::string magic(kMagic.size(), '\0');
  INLAY_ASSIGN_OR_RETURN(const size_t count,
                         file.Read(magic.data(), magic.size()));
  if (magic == kMagic) return absl::OkStatus();
  if (count == 0) return Invalid("the file is empty");
  if (absl::StartsWith(magic, kZipMagic)) {
    return Invalid("this is a zip archive, such as .npz; ",
                   "save each array on its own with numpy.save");
  }
  return Invalid("not a .npy file; save the array with numpy.save");
}

absl::StatusOr<NpyHeader> ReadHeader(FileReader& file) {
  INLAY_RETURN_IF_ERROR(ReadMagic(file));
  uint8_t version[2];
  INLAY_RETURN_IF_ERROR(ReadExactly(file, version, 2, "version"));
  if (version[0] < 1 || version[0] > 3 || version[1] != 0) {
    return Unsupported("expected .npy version 1.0, 2.0 or 3.0, got ",
                       int{version[0]}, ".", int{version[1]});
  }
  uint32_t length = 0;
  INLAY_RETURN_IF_ERROR(
      ReadExactly(file, &length, version[0] == 1 ? 2 : 4, "header length"));
  if (length > kMaxHeaderBytes) {
    return Invalid("the header of ", length, " bytes is over the limit of ",
                   kMaxHeaderBytes);
  }
  std::string text(length, '\0');
  INLAY_RETURN_IF_ERROR(ReadExactly(file, text.data(), length, "header"));
  return ParseNpyHeader(text);
}

void SwapBytes(Tensor& tensor) {
  const int size = SizeOf(tensor.type());
  std::byte* element = tensor.mutable_data();
  for (int64_t left = tensor.size(); left > 0; --left, element += size) {
    std::reverse(element, element + size);
  }
}

// In `source` the first axis varies fastest; in the result, the last.
absl::StatusOr<Tensor> ToCOrder(const Tensor& source) {
  const Shape& shape = source.shape();
  INLAY_ASSIGN_OR_RETURN(Tensor result, Tensor::Allocate(source.type(), shape));
  const int size = SizeOf(source.type());
  Ints strides;
  int64_t stride = size;
  for (const int64_t extent : shape) {
    strides.push_back(stride);
    stride *= extent;
  }
  Ints index(shape.size(), 0);
  int64_t from = 0;
  for (int64_t to = 0, end = result.byte_size(); to < end; to += size) {
    std::memcpy(result.mutable_data() + to, source.data() + from, size);
    for (size_t axis = shape.size(); axis-- > 0;) {
      from += strides[axis];
      if (++index[axis] < shape[axis]) break;
      from -= strides[axis] * shape[axis];
      index[axis] = 0;
    }
  }
  return result;
}

absl::StatusOr<Tensor> ReadArray(const std::string& path) {
  INLAY_ASSIGN_OR_RETURN(FileReader file, FileReader::Open(path));
  INLAY_ASSIGN_OR_RETURN(const NpyHeader header, ReadHeader(file));
  INLAY_ASSIGN_OR_RETURN(const int64_t bytes,
                         CheckedByteSize(header.type, header.shape));
  const std::string what =
      absl::StrCat(TypeName(header.type), " ", ShapeString(header.shape));
  // A damaged header may ask for more than there is memory for.
  INLAY_RETURN_IF_ERROR(
      RequireAll(bytes, file.BytesLeft().value_or(bytes), what));
  INLAY_ASSIGN_OR_RETURN(Tensor tensor,
                         Tensor::Allocate(header.type, header.shape));
  INLAY_RETURN_IF_ERROR(ReadExactly(file, tensor.mutable_data(), bytes, what));
  char next = 0;
  INLAY_ASSIGN_OR_RETURN(const size_t extra, file.Read(&next, 1));
  if (extra != 0) {
    return Invalid("the file goes on after the ", bytes, " bytes of ", what,
                   "; it must hold one array");
  }
  INLAY_RETURN_IF_ERROR(CheckBools(tensor));
  if (header.big_endian) SwapBytes(tensor);
  if (header.fortran_order) return ToCOrder(tensor);
  return tensor;
}

}  // namespace

absl::StatusOr<Tensor> ReadNpy(const std::string& path) {
  absl::StatusOr<Tensor> tensor = ReadArray(path);
  if (!tensor.ok()) return Annotate(tensor.status(), path);
  return tensor;
}

absl::Status WriteNpy(const std::string& path, const Tensor& tensor) {
  constexpr int64_t kPrefixBytes = kMagic.size() + 4;
  absl::string_view elements(tensor.data<char>(), tensor.byte_size());
  std::string padded;
  size_t width = 1;
  if (tensor.type() == DataType::kString) {
    const std::vector<absl::string_view> strings = tensor.strings();
    for (const absl::string_view each : strings)
      width = std::max(width, each.size());
    for (const absl::string_view each : strings)
      padded.append(each.data(), each.size()).append(width - each.size(), '\0');
    elements = padded;
  }
  std::string header = FormatNpyHeader(tensor.type(), tensor.shape(), width);
  const int64_t length =
      RoundUp(kPrefixBytes + std::ssize(header) + 1, kDataAlignment) -
      kPrefixBytes;
  header.resize(length, ' ');
  header.back() = '\n';
  // At most kMaxRank extents, so the length fits.
  const char version_and_length[] = {1, 0, static_cast<char>(length & 0xFF),
                                     static_cast<char>(length >> 8)};
  return WriteFile(path, {kMagic,
                          {version_and_length, sizeof(version_and_length)},
                          header,
                          elements});
}

}  // namespace inlay::cli
