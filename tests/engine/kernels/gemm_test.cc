// Every row of the table of product kernels: its packers, and its tiles.
#include "engine/kernels/gemm/gemm.h"

#include "engine/kernels/gemm/blocks.h"

#include <gtest/gtest.h>

#include <vector>

#include "engine/tensor/buffer.h"
#include "tests/engine/kernels/fixture.h"

namespace inlay {
namespace {

constexpr int64_t kRowPitch = 900;
constexpr int64_t kFirstColumn = 2;

// Some rows, which are a few spans each, times one panel.
struct GemmCase {
  // Where each depth lies in a row.
  std::vector<int64_t> Places() const {
    std::vector<int64_t> places;
    for (const auto& [offset, length] : spans) {
      for (int64_t k = 0; k < length; ++k) places.push_back(offset + k);
    }
    return places;
  }
  int64_t depth() const { return std::ssize(Places()); }
  int64_t out_pitch() const { return columns + 5; }

  template <typename Pointer>
  std::vector<Pointer> Starts(std::byte* first, int64_t pitch) const {
    std::vector<Pointer> starts;
    for (int64_t r = 0; r < rows; ++r) starts.push_back(first + r * pitch);
    return starts;
  }

  // `b` is [columns, depth]. Its panel must unpack to it, if it can.
  Buffer PackWeights(DataType type, std::byte* b) const {
    Buffer panel =
        Buffer::Allocate(kernel.PackedBytes(depth(), columns)).value();
    std::memset(panel.data(), 0xFF, panel.size());
    WeightColumns weights{.type = type,
                          .data = b,
                          .strides = {1, depth()},
                          .depth = depth(),
                          .columns = columns,
                          .width = RoundUp(columns, kernel.lanes)};
    kernel.pack_b->pack(weights, panel.data());
    if (kernel.pack_b->unpack != nullptr) {
      std::vector<std::byte> again(depth() * columns * SizeOf(type));
      weights.data = again.data();
      kernel.pack_b->unpack(panel.data(), weights);
      EXPECT_TRUE(std::equal(again.begin(), again.end(), b));
    }
    return panel;
  }

  // `block` has only its epilogue's operands.
  void Multiply(DataType row_type, std::byte* a, const Buffer& panel,
                GemmBlock block, std::vector<RowParameters> parameters,
                bool needs_sums = false) const {
    auto starts = Starts<const std::byte*>(a, kRowPitch * SizeOf(row_type));
    block.rows = rows;
    block.columns = columns;
    block.column = kFirstColumn;
    block.a = starts.data();
    block.panel = panel.data();
    block.row_parameters = parameters.data();
    if (rows % 2 == 0)
      block.upcoming = {panel.data(), static_cast<size_t>(panel.size())};
    const DenormalScope mode(kernel.denormals);
    if (kernel.splits_depth()) {
      const Epilogue* epilogue = block.epilogue;
      for (const GemmSpan& span : spans) {
        block.spans = {&span, 1};
        block.epilogue = &span == &spans.back() ? epilogue : nullptr;
        kernel.multiply(block);
        block.panel += kernel.PackedBytes(span.length, columns);
        block.resume = true;
      }
      return;
    }
    const int64_t pitch = RoundUp(kernel.RowBytes(depth()), kAlignment);
    const Buffer packed =
        Buffer::Allocate(rows * pitch + kRowSlackBytes).value();
    std::memset(packed.data(), 0xFF, packed.size());
    kernel.pack_a({.type = row_type,
                   .count = rows,
                   .starts = starts.data(),
                   .spans = spans,
                   .to = packed.data(),
                   .pitch = pitch,
                   .parameters = parameters.data(),
                   .needs_sums = needs_sums});
    const GemmSpan whole{0, depth()};
    block.spans = {&whole, 1};
    kernel.multiply(block);
  }

  const GemmKernel& kernel;
  int64_t rows;
  int64_t columns;
  std::vector<GemmSpan> spans;
};

class GemmKernelTest : public Kernels {
 protected:
  GemmCase AnyCase(const GemmKernel& kernel) {
    GemmCase any{kernel, Between(1, 20), Between(1, kernel.nr)};
    any.spans = {
        {0, Between(2, 90)}, {800, Between(1, 9)}, {700, Between(1, 9)}};
    any.spans.resize(Between(1, 3));
    return any;
  }

  // Every format holds these numbers exactly: each row spans 255 whole numbers,
  // and each column reaches 127. Only dynamic int8's scales are rounded.
  void CheckFloats(const GemmKernel& kernel) {
    const GemmCase test = AnyCase(kernel);
    const std::vector<int64_t> places = test.Places();
    const int64_t depth = test.depth();
    const int64_t pitch = test.out_pitch();
    Floats a = Whole(test.rows * kRowPitch);
    Floats b = Whole(test.columns * depth);
    for (int64_t r = 0; r < test.rows; ++r) {
      a[r * kRowPitch] = static_cast<float>(-Between(4, 251));
      a[r * kRowPitch + 1] = a[r * kRowPitch] + 255;
    }
    for (int64_t c = 0; c < test.columns; ++c)
      b[c * depth + Between(0, depth - 1)] = Chance() ? 127 : -127;
    const bool adds = Chance();
    const Floats bias = Whole(pitch, adds ? 4 : 0);
    Floats residual = Whole(test.rows * pitch, adds ? 4 : 0);
    const Epilogue epilogue = AnyEpilogue();

    Floats actual(test.rows * pitch, kGap);
    const auto out =
        test.Starts<std::byte*>(Raw(actual.data()), pitch * sizeof(float));
    const auto residuals = test.Starts<const std::byte*>(Raw(residual.data()),
                                                         pitch * sizeof(float));
    const ColumnParameters none;
    test.Multiply(DataType::kFloat32, Raw(a.data()),
                  test.PackWeights(DataType::kFloat32, Raw(b.data())),
                  {.out = out.data(),
                   .bias = adds ? bias.data() : nullptr,
                   .residual = adds ? residuals.data() : nullptr,
                   .epilogue = &epilogue,
                   .column_parameters = &none},
                  std::vector<RowParameters>(test.rows));

    const float rounding =
        kernel.format == NumberFormat::kDynamicInt8 ? 5e-7F : 0;
    for (int64_t at = 0; at < std::ssize(actual); ++at) {
      const int64_t c = at % pitch - kFirstColumn;
      if (c < 0 || c >= test.columns) {
        ASSERT_EQ(actual[at], kGap);
        continue;
      }
      float sum = 0;
      for (int64_t k = 0; k < depth; ++k)
        sum += a[at / pitch * kRowPitch + places[k]] * b[c * depth + k];
      ASSERT_NEAR(actual[at],
                  NaiveEpilogue(sum, bias[at % pitch], residual[at], epilogue),
                  rounding * (std::abs(sum) + 8));
    }
  }

  // Each block of a row reaches 127, so it is quantised exactly.
  void CheckBlocks(const GemmKernel& kernel) {
    GemmCase test = AnyCase(kernel);
    if (kernel.splits_depth())
      test.spans = {{0, kBlockDepth * Between(1, 3)}, {800, Between(1, 40)}};
    const std::vector<int64_t> places = test.Places();
    const int64_t depth = test.depth();
    const int64_t pitch = test.out_pitch();
    const int64_t blocks = CeilDiv(depth, kBlockDepth);
    const int64_t most = kernel.pack_b == &kInt4BlockPacker ? 15 : 255;
    Floats a = Whole(test.rows * kRowPitch);
    for (int64_t i = 0; i < test.rows * blocks; ++i)
      a[i / blocks * kRowPitch + places[i % blocks * kBlockDepth]] =
          Chance() ? 127 : -127;
    Int8s levels(test.columns * depth);
    for (uint8_t& level : levels) level = Between(0, most);
    std::vector<BlockScale> scales(test.columns * blocks);
    for (BlockScale& block : scales)
      block = {static_cast<float>(Between(-4, 4)),
               static_cast<uint8_t>(Between(0, most))};
    const int64_t width = RoundUp(test.columns, kernel.lanes);
    const Buffer panel =
        Buffer::Allocate(kernel.PackedBytes(depth, test.columns)).value();
    kernel.pack_b->pack({DataType::kUint8,
                         Raw(levels.data()),
                         {1, depth},
                         depth,
                         test.columns,
                         width,
                         scales.data()},
                        panel.data());

    const Epilogue epilogue = AnyEpilogue();
    Floats actual(test.rows * pitch, kGap);
    const auto out =
        test.Starts<std::byte*>(Raw(actual.data()), pitch * sizeof(float));
    test.Multiply(DataType::kFloat32, Raw(a.data()), panel,
                  {.out = out.data(), .epilogue = &epilogue},
                  std::vector<RowParameters>(test.rows));
    Floats column(depth);
    for (int64_t at = 0; at < std::ssize(actual); ++at) {
      const int64_t c = at % pitch - kFirstColumn;
      if (c < 0 || c >= test.columns) {
        ASSERT_EQ(actual[at], kGap);
        continue;
      }
      kernel.pack_b->read_column(panel.data(), width, c,
                                 absl::MakeSpan(column));
      float sum = 0;
      for (int64_t k = 0; k < depth; ++k) {
        const auto [scale, zero] = scales[c * blocks + k / kBlockDepth];
        ASSERT_EQ(column[k],
                  static_cast<float>(levels[c * depth + k] - zero) * scale);
        sum += a[at / pitch * kRowPitch + places[k]] * column[k];
      }
      ASSERT_EQ(actual[at], NaiveEpilogue(sum, 0, 0, epilogue));
    }
  }

  void CheckIntegers(const GemmKernel& kernel) {
    GemmCase test = AnyCase(kernel);
    if (Between(0, 4) == 0) test.spans[0].length = Between(90, 700);
    const std::vector<int64_t> places = test.Places();
    const int64_t depth = test.depth();
    const int64_t pitch = test.out_pitch();
    const DataType row_type = Any8BitType();
    Int8s a = AnyInt8s(test.rows * kRowPitch);
    // As uint8, all but a few are then too small for a pair's sum to saturate.
    const int64_t rarity = Chance() ? 0 : Between(20, 200);
    for (uint8_t& x : a) {
      if (Between(0, rarity) != 0)
        x = row_type == DataType::kInt8 ? x | 0x80 : x & 0x7F;
    }
    Int8s b = AnyInt8s(test.columns * depth);
    Int8Epilogue after = AnyInt8Epilogue(pitch);
    Requantization& results = after.epilogue.requantization;
    const bool adds = results.type != DataType::kInt32 && Chance();
    if (Chance()) results.residual_type = Any8BitType();
    results.residual = AnyLevels(results.residual_type);
    const bool adds_8_bit = Is8Bit(results.residual_type);
    Floats float_residual = Whole(test.rows * pitch);
    Int8s int8_residual = AnyInt8s(test.rows * pitch);

    const int32_t offset = row_type == DataType::kInt8 ? 128 : 0;
    const bool has_zeros =
        std::ranges::any_of(after.weight_zeros, [&](uint8_t zero) {
          return zero != (after.weight_type == DataType::kUint8 ? 128 : 0);
        });
    const bool alike = !has_zeros && Chance();
    std::vector<RowParameters> rows(
        test.rows, {.zero = static_cast<int32_t>(Between(0, 255))});
    for (RowParameters& row : rows) {
      if (!alike)
        row = {.zero = static_cast<int32_t>(Between(0, 255)),
               .scale = Chance() ? 1.0F : 0.5F};
    }

    const int size = SizeOf(results.type);
    std::vector<uint8_t> expected(test.rows * pitch * size, 77);
    std::vector<uint8_t> actual = expected;
    for (int64_t r = 0; r < test.rows; ++r) {
      for (int64_t c = 0; c < test.columns; ++c) {
        const int64_t column = kFirstColumn + c;
        const int64_t at = r * pitch + column;
        int32_t sum = 0;
        for (int64_t k = 0; k < depth; ++k) {
          sum += (Int8Value(row_type, a[r * kRowPitch + places[k]]) + offset -
                  rows[r].zero) *
                 (Int8Value(after.weight_type, b[c * depth + k]) -
                  after.WeightZero(column));
        }
        const float residual =
            adds_8_bit ? static_cast<float>(Int8Value(results.residual_type,
                                                      int8_residual[at]) -
                                            results.residual.zero) *
                             results.residual.scale
                       : float_residual[at];
        after.Apply(sum, column, rows[r].scale, adds ? residual : 0,
                    &expected[at * size]);
      }
    }

    const auto out = test.Starts<std::byte*>(Raw(actual.data()), pitch * size);
    const auto residuals = test.Starts<const std::byte*>(
        adds_8_bit ? Raw(int8_residual.data()) : Raw(float_residual.data()),
        pitch * SizeOf(results.residual_type));
    const ColumnParameters columns = after.parameters();
    test.Multiply(row_type, Raw(a.data()),
                  test.PackWeights(after.weight_type, Raw(b.data())),
                  {.out = out.data(),
                   .bias = after.bias.data(),
                   .residual = adds ? residuals.data() : nullptr,
                   .epilogue = &after.epilogue,
                   .column_parameters = &columns,
                   .alike = alike},
                  rows, has_zeros);
    ExpectSame(results.type, actual, expected);
  }
};

INSTANTIATE_TEST_SUITE_P(Targets, GemmKernelTest,
                         testing::ValuesIn(SupportedTargets()), NameOfTarget);

TEST_P(GemmKernelTest, EveryRowOfTheTable) {
  for (const GemmKernel* kernel : GemmKernels()) {
    ASSERT_EQ(GemmBlocking::kMaxRows % kernel->mr, 0);
    for (int trial = 0; trial < 400 && !HasFailure(); ++trial) {
      SCOPED_TRACE(kernel->Name() + ", trial " + std::to_string(trial));
      if (kernel->format == NumberFormat::kInt8) {
        CheckIntegers(*kernel);
      } else if (kernel->pack_b->depth_step == kBlockDepth) {
        CheckBlocks(*kernel);
      } else {
        CheckFloats(*kernel);
      }
    }
  }
}

TEST_P(GemmKernelTest, VnniIsUsedOnlyWhereTheTargetHasIt) {
  const Target used = FindGemmKernel(NumberFormat::kInt8).target;
  EXPECT_EQ(used, std::min(GetParam(), Target::kAvx512Vnni));
}

}  // namespace
}  // namespace inlay
