// The driver of every matrix product. The work is a grid of *cells*: for each
// matrix, a block of rows by a panel. Threads share the cells.
#include "engine/exec/matmul.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <memory>
#include <tuple>
#include <utility>
#include <vector>

#include "engine/exec/product_rows.h"
#include "engine/exec/scratch.h"
#include "engine/geometry/cursor.h"
#include "engine/kernels/target.h"
#include "engine/tensor/buffer.h"
#include "engine/tensor/sizes.h"

namespace inlay {
namespace {

// So that threads can end together, a cell divides into up to this many slices,
// of at least this many tiles each unless threads would be left idle.
constexpr int64_t kMaxSlices = 8;
constexpr int64_t kTilesPerSlice = 3;

bool HasResidual(const MatMulCommand& command) {
  return command.groups[0].residual.buffer != kNoBuffer;
}

struct Grid {
  Grid(const MatMulCommand& command, int64_t rows, int threads)
      : mr(command.kernel->mr),
        rows(rows),
        tiles(CeilDiv(rows, mr)),
        panels(CeilDiv(command.columns, command.kernel->nr)),
        row_blocks(
            CeilDiv(tiles, std::max<int64_t>(command.blocking.rows / mr, 1))) {
    // The blocks of rows that it takes to give each thread a cell.
    const int64_t wanted = CeilDiv(threads, command.batch * panels);
    if (command.kernel->pack_a == nullptr) {
      slices = std::clamp<int64_t>(tiles / row_blocks / kTilesPerSlice, 1,
                                   kMaxSlices);
      if (wanted > 1)
        slices = std::max(slices, std::min(tiles, 2 * wanted) / row_blocks);
    } else if (row_blocks > 1) {
      // Threads that share a block each pack all of its rows.
      row_blocks = std::min(tiles, RoundUp(row_blocks, threads));
    } else {
      row_blocks = std::min(tiles, wanted);
    }
  }

  // Blocks and their slices hold whole tiles, as evenly as may be.
  int64_t FirstRow(int64_t block, int64_t slice) const {
    const int64_t first = tiles * block / row_blocks;
    const int64_t count = tiles * (block + 1) / row_blocks - first;
    return std::min(rows, (first + count * slice / slices) * mr);
  }

  int64_t mr;
  int64_t rows;
  int64_t tiles;
  int64_t panels;
  int64_t row_blocks;
  int64_t slices = 1;
};

// At least `bytes` of `memory`, aligned.
std::byte* AlignedRoom(std::vector<std::byte>& memory, size_t bytes) {
  size_t room = std::max(memory.size(), bytes + kAlignment);
  memory.resize(room);
  void* start = memory.data();
  return static_cast<std::byte*>(std::align(kAlignment, bytes, start, room));
}

// Rows that are ready for the kernel. A thread keeps its last, since it takes a
// command's work in several parts.
struct RowBlock {
  // The execution, the matrix, the first row and the end.
  std::array<int64_t, 4> key;
  int64_t count;
  std::array<const std::byte*, GemmBlocking::kMaxRows> in;
  std::array<const std::byte*, GemmBlocking::kMaxRows> residual;
  std::array<std::byte*, GemmBlocking::kMaxRows> out;
  std::array<RowParameters, GemmBlocking::kMaxRows> parameters;
  // Not in the thread's scratch, which other commands use between the parts.
  std::vector<std::byte> packed;
};

thread_local RowBlock last_row_block;
std::atomic<int64_t> executions = 0;

// Of the weights as they are packed.
bool HasWeightZeros(const ColumnParameters& parameters, int64_t columns) {
  const uint8_t none = parameters.weight_type == DataType::kUint8 ? 128 : 0;
  const auto [data, repeats] = parameters.weight_zero;
  const auto* zeros = static_cast<const uint8_t*>(data);
  if (zeros == nullptr) return none != 0;
  return std::any_of(zeros, zeros + (repeats ? 1 : columns),
                     [none](uint8_t zero) { return zero != none; });
}

// Computes cells on one thread.
class Multiplier {
 public:
  Multiplier(absl::Span<const Product> products, const Grid& grid,
             int64_t pass = 0)
      : products_(products),
        command_(*products[0].command),
        frame_(products[0].frame),
        kernel_(*command_.kernel),
        quantization_(command_.quantization.get()),
        grid_(grid),
        pass_(pass),
        denormals_(kernel_.denormals) {}

  // Only a tile of rows of unusual depth takes more, and that is not kept.
  ~Multiplier() {
    if (rows_.packed.size() > sizeof(float) * kScratchFloats) rows_ = {};
  }

  // Takes a range of slices.
  void Run(int64_t execution, int64_t begin, int64_t end) {
    for (int64_t count = 0; begin < end; begin += count) {
      const int64_t cell = begin / grid_.slices;
      const int64_t slice = begin % grid_.slices;
      const int64_t block = cell / grid_.panels % grid_.row_blocks;
      count = std::min(end - begin, grid_.slices - slice);
      UseMatrix(cell / grid_.panels / grid_.row_blocks);
      const std::array key = {execution, matrix_, grid_.FirstRow(block, slice),
                              grid_.FirstRow(block, slice + count)};
      if (std::exchange(rows_.key, key) != key) {
        FindRows(key[2], key[3]);
        PackRows();
      }
      const int64_t panel = cell % grid_.panels;
      Multiply((pass_ % 2 == 0 ? panel : grid_.panels - 1 - panel) *
               kernel_.nr);
    }
  }

  void RunRows(RowRange in, RowRange residual, RowRange out) {
    UseMatrix(0);
    rows_.key = {};
    out_is_cached_ = out.cached;
    for (int64_t block = 0; block < grid_.row_blocks; ++block) {
      const int64_t first = grid_.FirstRow(block, 0);
      rows_.count = grid_.FirstRow(block, grid_.slices) - first;
      ListStarts(in, first, rows_.count, rows_.in.data());
      ListStarts(residual, first, rows_.count, rows_.residual.data());
      ListStarts(out, first, rows_.count, rows_.out.data());
      if (!in.packed) PackRows();
      for (int64_t panel = 0; panel < grid_.panels; ++panel)
        Multiply(panel * kernel_.nr);
    }
  }

 private:
  DataType row_type() const {
    return quantization_ != nullptr ? quantization_->row_type
                                    : DataType::kFloat32;
  }
  DataType weight_type() const {
    return quantization_ != nullptr ? quantization_->weight_type
                                    : DataType::kFloat32;
  }

  void UseMatrix(int64_t matrix) {
    if (std::exchange(matrix_, matrix) == matrix) return;
    const auto& [buffer, starts] = command_.matrices;
    weights_ =
        frame_.data(buffer) +
        starts.At(matrix) * (command_.packed ? 1 : SizeOf(weight_type()));
    if (command_.bias.buffer != kNoBuffer)
      bias_ = frame_.data<float>(command_.bias.buffer) +
              command_.bias.view.At(matrix);
    if (quantization_ == nullptr) return;
    columns_ = quantization_->Columns(frame_, matrix);
    needs_sums_ = HasWeightZeros(columns_, command_.columns);
    alike_ = products_.size() == 1 && !needs_sums_ &&
             quantization_->row_scale.buffer == kNoBuffer;
  }

  void FindRows(int64_t begin, int64_t end) {
    const Requantization& results = command_.epilogue.requantization;
    rows_.count = end - begin;
    ForEachGroup(products_, matrix_, begin, end, [&](const GroupRows& part) {
      part.List(&RowGroup::in, SizeOf(row_type()), rows_.in.data());
      part.List(&RowGroup::residual, SizeOf(results.residual_type),
                rows_.residual.data());
      part.List(&RowGroup::out, SizeOf(results.type), rows_.out.data());
      if (quantization_ == nullptr) return;
      const auto& [command, frame] = part.product;
      const float* scale = frame.First(command->quantization->row_scale);
      const RowParameters own{.zero = command->quantization->RowZero(frame) +
                                      (row_type() == DataType::kInt8 ? 128 : 0),
                              .scale = scale != nullptr ? *scale : 1};
      std::fill_n(&rows_.parameters[part.place], alike_ ? 1 : part.count, own);
    });
  }

  void PackRows() {
    if (kernel_.pack_a == nullptr) return;
    const int64_t pitch = RoundUp(kernel_.RowBytes(command_.depth), kAlignment);
    kernel_.pack_a(
        {.type = row_type(),
         .count = rows_.count,
         .starts = rows_.in.data(),
         .spans = command_.blocks[0].spans,
         .to = AlignedRoom(rows_.packed, rows_.count * pitch + kRowSlackBytes),
         .pitch = pitch,
         .parameters = rows_.parameters.data(),
         .needs_sums = needs_sums_});
  }

  // Finds the packed weights from depth `first` on, and those to fetch ahead.
  void FindPanel(int64_t first, int64_t depth, GemmBlock& gemm) const {
    const int64_t at =
        kernel_.PackedBytes(command_.depth, gemm.column) +
        (first > 0 ? kernel_.PackedBytes(first, gemm.columns) : 0);
    gemm.panel = weights_ + at;
    if (pass_ > 0 || (command_.blocking.weights_stay_cached && warm_)) return;
    const int64_t size = kernel_.PackedBytes(depth, gemm.columns);
    const int64_t rest =
        kernel_.PackedBytes(command_.depth, command_.columns) - at - size;
    gemm.upcoming = {gemm.panel + size,
                     static_cast<size_t>(std::min(size, rest))};
  }

  // The same for weights that are not constant.
  void PackPanel(int64_t first, int64_t depth, GemmBlock& gemm) {
    const size_t bytes = kernel_.PackedBytes(depth, gemm.columns);
    std::byte* panel = bytes <= sizeof(float) * kScratchFloats
                           ? reinterpret_cast<std::byte*>(Scratch())
                           : AlignedRoom(large_panel_, bytes);
    const BlockStrides strides = command_.matrix_strides;
    const int64_t at = first * strides.row + gemm.column * strides.column;
    kernel_.pack_b->pack({.type = weight_type(),
                          .data = weights_ + at * SizeOf(weight_type()),
                          .strides = strides,
                          .depth = depth,
                          .columns = gemm.columns,
                          .width = RoundUp(gemm.columns, kernel_.lanes)},
                         panel);
    gemm.panel = panel;
  }

  void Multiply(int64_t column) {
    const GemmSpan packed_row{0, command_.depth};
    GemmBlock gemm{
        .rows = rows_.count,
        .columns = std::min<int64_t>(kernel_.nr, command_.columns - column),
        .a = rows_.in.data(),
        .spans = {&packed_row, 1},
        .out = rows_.out.data(),
        .column = column,
        .bias = bias_,
        .residual = HasResidual(command_) ? rows_.residual.data() : nullptr,
        .column_parameters = &columns_,
        .row_parameters = rows_.parameters.data(),
        .alike = alike_,
        .out_is_cached = out_is_cached_};
    int64_t depth = 0;
    for (const DepthBlock& block : command_.blocks) {
      if (command_.packed) {
        FindPanel(depth, block.depth, gemm);
      } else {
        PackPanel(depth, block.depth, gemm);
      }
      if (kernel_.pack_a == nullptr) gemm.spans = block.spans;
      gemm.resume = depth > 0;
      depth += block.depth;
      if (depth == command_.depth) gemm.epilogue = &command_.epilogue;
      kernel_.multiply(gemm);
    }
    warm_ |= column + gemm.columns == command_.columns && command_.batch == 1;
  }

  absl::Span<const Product> products_;
  const MatMulCommand& command_;  // The first; they differ only in their rows.
  const Frame& frame_;
  const GemmKernel& kernel_;
  const QuantizationOperands* const quantization_;
  const Grid& grid_;
  const int64_t pass_;
  const DenormalScope denormals_;
  RowBlock& rows_ = last_row_block;
  std::vector<std::byte> large_panel_;
  bool warm_ = false;  // Whether it has been through the weights once.
  bool out_is_cached_ = false;

  // Of the current matrix.
  int64_t matrix_ = -1;
  std::byte* weights_ = nullptr;
  const float* bias_ = nullptr;
  ColumnParameters columns_;
  bool needs_sums_ = false;
  bool alike_ = false;  // Whether all rows have the first one's parameters.
};

// Whether neither is quantised, or they differ only in what applies to rows.
bool QuantizedAlike(const Product& a, const Product& b) {
  const QuantizationOperands* x = a.command->quantization.get();
  const QuantizationOperands* y = b.command->quantization.get();
  if (x == nullptr || y == nullptr) return x == y;
  return a.command->batch == 1 && x->row_type == y->row_type &&
         x->Columns(a.frame, 0) == y->Columns(b.frame, 0);
}

}  // namespace

DepthBlocks MakeDepthBlocks(const View& row, int64_t block_depth) {
  const int64_t length = row.inner().extent;
  DepthBlocks blocks;
  Cursor spans = Cursor::OverRuns(row);
  do {
    for (int64_t done = 0; done < length;) {
      if (blocks.empty() || blocks.back().depth == block_depth) {
        blocks.push_back({0, {}});
      }
      DepthBlock& block = blocks.back();
      const int64_t taken = std::min(length - done, block_depth - block.depth);
      block.spans.push_back({spans.offset() + done, taken});
      block.depth += taken;
      done += taken;
    }
  } while (spans.Next());
  return blocks;
}

int64_t MatMulCommand::rows() const {
  int64_t total = 0;
  for (const RowGroup& group : groups) total += group.out.view.size();
  return total / batch;
}

void Execute(const MatMulCommand& command, const Frame& frame) {
  ExecuteTogether({{&command, frame}});
}

void MultiplyRows(const MatMulCommand& command, const Frame& frame,
                  int64_t count, RowRange in, RowRange residual, RowRange out) {
  const Product product{&command, frame};
  const Grid grid(command, count, /*threads=*/1);
  Multiplier({&product, 1}, grid).RunRows(in, residual, out);
}

bool CanShare(const Product& a, const Product& b) {
  const auto work = [](const MatMulCommand& command) {
    return std::tie(command.kernel, command.batch, command.columns,
                    command.blocks, command.bias.view, command.epilogue);
  };
  const auto bias = [](const Product& product) {
    return product.frame.data(product.command->bias.buffer);
  };
  return a.weights() == b.weights() && bias(a) == bias(b) &&
         work(*a.command) == work(*b.command) &&
         HasResidual(*a.command) == HasResidual(*b.command) &&
         QuantizedAlike(a, b);
}

void ExecuteTogether(absl::Span<const Product> products, int64_t pass) {
  const DenormalScope ieee(Denormals::kKeep);
  const auto& [command, frame] = products[0];
  int64_t rows = 0;
  for (const Product& product : products) rows += product.command->rows();
  const Grid grid(*command, rows, frame.threads());

  // A few rows take as long as the weights take to read. Packing rows and
  // requantising take as long as several more groups.
  constexpr int64_t kLeastRows = 8;
  const int64_t groups = CeilDiv(command->depth, command->kernel->kr) +
                         (command->kernel->pack_a != nullptr ? 8 : 0);
  const int64_t multiplies =
      command->batch * groups * command->columns * std::max(rows, kLeastRows);
  const int64_t execution =
      executions.fetch_add(1, std::memory_order_relaxed) + 1;
  frame.Divide(
      command->batch * grid.row_blocks * grid.panels * grid.slices,
      multiplies / kMultipliesPerNanosecond,
      [&](int64_t begin, int64_t end) {
        Multiplier(products, grid, pass).Run(execution, begin, end);
      },
      grid.slices);
}

}  // namespace inlay
