#include "engine/rewrite/weight_matrix.h"

#include <algorithm>
#include <vector>

#include "engine/kernels/gemm/pack_weights.h"
#include "engine/lower/movement.h"
#include "engine/tensor/levels.h"
#include "engine/tensor/status.h"
#include "engine/tensor/types.h"

namespace inlay {
namespace {

int64_t RowElements(const WeightMatrix::Part& part) {
  return part.tensor->type() == DataType::kUint8
             ? CeilDiv(part.length * part.bits, 8)
             : part.length;
}

// Reads some columns of a matrix as its packer takes them.
class ColumnReader {
 public:
  ColumnReader(const WeightMatrix& matrix, int64_t most_columns, int offset)
      : matrix_(matrix),
        offset_(static_cast<float>(offset)),
        floats_(most_columns * matrix.depth),
        levels_(matrix.is_quantized() ? floats_.size() : 0) {}

  WeightColumns Read(int64_t first, int64_t count) {
    const int64_t depth = matrix_.depth;
    for (int64_t c = 0; c < count; ++c)
      matrix_.values.Read(first + c,
                          absl::MakeSpan(&floats_[c * depth], depth));
    WeightColumns columns{.type = DataType::kFloat32,
                          .data = reinterpret_cast<std::byte*>(floats_.data()),
                          .strides = {1, depth},
                          .depth = depth,
                          .columns = count};
    if (!matrix_.is_quantized()) return columns;
    for (int64_t i = 0; i < count * depth; ++i)
      levels_[i] = static_cast<uint8_t>(floats_[i] + offset_);
    blocks_.clear();
    for (int64_t c = 0; c < count; ++c) AddBlocks(first + c);
    columns.type = DataType::kUint8;
    columns.data = reinterpret_cast<std::byte*>(levels_.data());
    columns.blocks = blocks_.data();
    return columns;
  }

 private:
  void AddBlocks(int64_t column) {
    matrix_.scales.Read(column, absl::MakeSpan(scales_));
    if (matrix_.zeros.tensor != nullptr)
      matrix_.zeros.Read(column, absl::MakeSpan(zeros_));
    for (int64_t k = 0; k < matrix_.depth; k += kBlockDepth) {
      const int64_t block = k / matrix_.block;
      blocks_.push_back(
          {scales_[block], static_cast<uint8_t>(zeros_[block] + offset_)});
    }
  }

  const WeightMatrix& matrix_;
  const float offset_;
  std::vector<float> floats_;
  std::vector<uint8_t> levels_;
  std::vector<float> scales_ = std::vector<float>(matrix_.scales.length);
  std::vector<float> zeros_ = std::vector<float>(
      scales_.size(), static_cast<float>(matrix_.usual_zero));
  std::vector<BlockScale> blocks_;
};

}  // namespace

bool WeightMatrix::Part::Holds(int64_t rows) const {
  return tensor != nullptr && length > 0 && length <= 8 * tensor->size() &&
         (bits == 2 || bits == 4 || bits == 8) &&
         tensor->size() == MultiplySizes(rows, RowElements(*this));
}

void WeightMatrix::Part::Read(int64_t row, absl::Span<float> to) const {
  if (tensor->type() == DataType::kUint8 && bits < 8) {
    WidenLevels(tensor->data<uint8_t>() + row * RowElements(*this), bits, to);
    return;
  }
  const int64_t stride = is_transposed ? tensor->size() / length : 1;
  VisitType(tensor->type(), [&]<typename T>(T) {
    const T* from = tensor->data<T>() + (is_transposed ? row : row * length);
    for (size_t i = 0; i < to.size(); ++i)
      to[i] = static_cast<float>(from[i * stride]);
  });
}

bool WeightMatrix::CanBePacked() const {
  const auto is_narrow_float = [](const Part& part) {
    return part.tensor->type() == DataType::kFloat32 ||
           IsHalf(part.tensor->type());
  };
  if (depth < 1 || columns < 1 || !values.Holds(columns) ||
      values.length < depth)
    return false;
  if (!is_quantized()) return block == 0 && is_narrow_float(values);
  return Is8Bit(values.tensor->type()) && block > 0 &&
         (block % kBlockDepth == 0 || block >= depth) &&
         scales.length == CeilDiv(depth, block) && scales.Holds(columns) &&
         is_narrow_float(scales) &&
         (zeros.tensor == nullptr ||
          (zeros.length == scales.length && zeros.Holds(columns) &&
           zeros.tensor->type() == values.tensor->type()));
}

std::optional<int> WeightMatrix::NibbleOffset() const {
  constexpr int kMostNibble = 15;
  if (values.tensor->type() == DataType::kUint8 && values.bits < 8) return 0;
  int low = usual_zero;
  int high = usual_zero;
  for (const Tensor* tensor : {values.tensor, zeros.tensor}) {
    if (tensor == nullptr) continue;
    const bool is_signed = tensor->type() == DataType::kInt8;
    for (const uint8_t byte : tensor->values<uint8_t>()) {
      const int level = is_signed ? static_cast<int8_t>(byte) : byte;
      low = std::min(low, level);
      high = std::max(high, level);
      if (high - low > kMostNibble) return std::nullopt;
    }
  }
  return -low;
}

absl::StatusOr<Tensor> WeightMatrix::Pack(const GemmKernel& kernel,
                                          int offset) const {
  INLAY_ASSIGN_OR_RETURN(
      Tensor packed,
      Tensor::Allocate(DataType::kUint8, {kernel.PackedBytes(depth, columns)}));
  ColumnReader reader(*this, std::min<int64_t>(kernel.nr, columns), offset);
  for (int64_t first = 0; first < columns; first += kernel.nr) {
    const int64_t count = std::min<int64_t>(kernel.nr, columns - first);
    std::byte* panel = packed.mutable_data() + kernel.PackedBytes(depth, first);
    WeightColumns part = reader.Read(first, count);
    part.width = RoundUp(count, kernel.lanes);
    PackWholePanel(kernel, part, panel);
  }
  return packed;
}

}  // namespace inlay
