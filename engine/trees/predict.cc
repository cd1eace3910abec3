#include "engine/trees/predict.h"

#include <algorithm>
#include <vector>

#include "engine/tensor/sizes.h"

namespace inlay {
namespace {

// A block of fewer rows is faster a row at a time, through many trees at once.
constexpr int kFewestForVectors = 6;
// A thread takes so many blocks through one tree, while that is in its cache.
constexpr int64_t kMostBlocksPerTask = 4;

// The keys of a *tile* of rows are made once, for all the trees.
int64_t TileRows(const Prediction& job) {
  constexpr int64_t kMostBlocks = 64;
  constexpr int64_t kMostKeys = 2 << 20;
  const int64_t blocks = kMostKeys / (job.sizes.columns * kBlockRows);
  return std::min(job.rows,
                  std::clamp<int64_t>(blocks, 1, kMostBlocks) * kBlockRows);
}

// Some blocks of rows, one after another.
template <typename T, typename Sum>
class Walker {
 public:
  Walker(const Prediction& job, const ForestLayout& forest, const T* rows,
         int64_t count, Sum* sums, int32_t* keys)
      : job_(job),
        forest_(forest),
        rows_(rows),
        count_(count),
        sums_(sums),
        keys_(keys) {}

  // Step 0 makes the keys, and each later one adds a tree.
  void Take(int64_t step, int64_t end) const {
    if (step == 0) Begin();
    const int64_t first = std::max<int64_t>(step, 1) - 1;
    const auto trees = forest_.walk.trees.subspan(first, end - 1 - first);
    const int64_t in_blocks =
        count_ - (IsFew(count_ % kBlockRows) ? count_ % kBlockRows : 0);
    int32_t leaves[kBlockRows] = {};
    for (const KeyTree& tree : in_blocks > 0 ? trees : trees.first(0)) {
      for (int64_t row = 0; row < in_blocks; row += kBlockRows) {
        FindLeavesOfBlock(forest_.walk, tree, KeysOf(row), RowsFrom(row),
                          leaves);
        Add(tree, leaves, row, RowsFrom(row));
      }
    }
    for (int64_t row = in_blocks; row < count_; ++row) {
      for (size_t done = 0; done < trees.size(); done += kBlockRows) {
        const auto some = trees.subspan(done, kBlockRows);
        FindLeavesOfRow(forest_.walk, some, KeysOf(in_blocks) + row - in_blocks,
                        RowsFrom(in_blocks), leaves);
        for (size_t i = 0; i < some.size(); ++i)
          Add(some[i], &leaves[i], row, 1);
      }
    }
  }

 private:
  static bool IsFew(int64_t rows) { return rows < kFewestForVectors; }
  int RowsFrom(int64_t row) const {
    return static_cast<int>(std::min<int64_t>(count_ - row, kBlockRows));
  }
  int32_t* KeysOf(int64_t row) const {
    return keys_ + row * job_.sizes.columns;
  }
  const Sum* values() const {
    return reinterpret_cast<const Sum*>(forest_.values);
  }

  void Begin() const {
    for (int64_t row = 0; row < count_; row += kBlockRows) {
      const int rows = RowsFrom(row);
      MakeKeys(forest_.scales, rows_ + row * job_.width, rows, job_.width,
               KeysOf(row), IsFew(rows) ? rows : kBlockRows);
    }
    for (int64_t row = 0; row < count_; ++row)
      std::copy_n(values(), job_.sizes.targets,
                  sums_ + row * job_.sizes.targets);
  }

  [[gnu::always_inline]] void Add(const KeyTree& tree, const int32_t* leaves,
                                  int64_t row, int rows) const {
    const int64_t stride = job_.sizes.targets;
    const Sum* __restrict all = values();
    Sum* __restrict sums = sums_ + row * stride + tree.first_target;
    const Forest::Aggregate aggregate = forest_.aggregate;
    if (aggregate == Forest::Aggregate::kSum && tree.targets == 1) {
      for (int i = 0; i < rows; ++i) sums[i * stride] += all[~leaves[i]];
      return;
    }
    for (int i = 0; i < rows; ++i, sums += stride) {
      const Sum* leaf = all + ~leaves[i];
      for (int target = 0; target < tree.targets; ++target)
        sums[target] = Combine(aggregate, sums[target], leaf[target]);
    }
  }

  const Prediction& job_;
  const ForestLayout& forest_;
  const T* rows_;
  const int64_t count_;
  Sum* sums_;
  int32_t* keys_;
};

// In nanoseconds, roughly.
int64_t CostOfRow(const ForestSizes& sizes) {
  return sizes.steps + sizes.columns + sizes.targets;
}

template <typename T, typename Sum>
absl::Status Predict(const Prediction& job, const Buffers& buffers) {
  const ForestLayout forest = ForestLayout::Of(buffers.in(1));
  const int64_t tile = TileRows(job);
  const int64_t steps = job.sizes.trees + 1;
  const int64_t step_cost = CeilDiv(CostOfRow(job.sizes), steps);
  const auto take = [&](int64_t first_row, int64_t step, int64_t end) {
    const int64_t rows = std::min(tile, job.rows - first_row);
    const int64_t band =
        kBlockRows *
        std::clamp<int64_t>(rows / kBlockRows / (2 * buffers.threads()), 1,
                            kMostBlocksPerTask);
    buffers.ForEachInPart(
        CeilDiv(rows, band), std::min(band, rows) * step_cost * (end - step),
        [&](int64_t i) {
          const int64_t row = first_row + i * band;
          Walker(job, forest, buffers.in<T>(0) + row * job.width,
                 std::min(band, rows - i * band),
                 buffers.out<Sum>(0) + row * job.sizes.targets,
                 buffers.out<int32_t>(1) + i * band * job.sizes.columns)
              .Take(step, end);
        });
  };
  return buffers.InOrder(CeilDiv(job.rows, tile) * steps, tile * step_cost,
                         [&](int64_t begin, int64_t end) {
                           while (begin < end) {
                             const int64_t step = begin % steps;
                             const int64_t count =
                                 std::min(steps - step, end - begin);
                             take(begin / steps * tile, step, step + count);
                             begin += count;
                           }
                           return absl::OkStatus();
                         });
}

template <typename T, typename Sum>
Routine RoutineFor(const Prediction& job) {
  // Requests that run together cannot pause, so a block must take no longer.
  constexpr int64_t kMostSharedCost = 5'000'000;
  Routine routine{.name = "forest",
                  .run =
                      [job](const Buffers& buffers) {
                        return Predict<T, Sum>(job, buffers);
                      },
                  .is_steady = true};
  if (job.rows >= kFewestForVectors ||
      CostOfRow(job.sizes) * kBlockRows > kMostSharedCost)
    return routine;
  routine.by_rows = {
      .rows = job.rows,
      .input_bytes = job.width * int64_t{sizeof(T)},
      .output_bytes = job.sizes.targets * int64_t{sizeof(Sum)},
      .run = [job](const std::byte* bytes, const void* in, void* out,
                   int64_t rows) {
        std::vector<int32_t> keys(CeilDiv(rows, kBlockRows) * kBlockRows *
                                  job.sizes.columns);
        Walker(job, ForestLayout::Of(bytes), static_cast<const T*>(in), rows,
               static_cast<Sum*>(out), keys.data())
            .Take(0, job.sizes.trees + 1);
      }};
  return routine;
}

}  // namespace

int64_t Prediction::ScratchKeys() const {
  const int64_t tile = TileRows(*this);
  return sizes.columns * (tile < kFewestForVectors
                              ? tile
                              : CeilDiv(tile, kBlockRows) * kBlockRows);
}

Routine Prediction::MakeRoutine() const {
  const bool sums_doubles = sum_type == DataType::kFloat64;
  if (row_type == DataType::kFloat64)
    return sums_doubles ? RoutineFor<double, double>(*this)
                        : RoutineFor<double, float>(*this);
  return sums_doubles ? RoutineFor<float, double>(*this)
                      : RoutineFor<float, float>(*this);
}

}  // namespace inlay
