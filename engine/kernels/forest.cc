#include "engine/kernels/forest.h"

#include <algorithm>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/kernels/forest.cc"
#include "hwy/foreach_target.h"
// The per-target headers come after foreach_target.h.
#include "engine/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace inlay::HWY_NAMESPACE {
namespace {

// Takes each of `count` walks from its node to its leaf. Walk i has the keys
// that begin at keys[i * step]. All go down a level together, so their loads
// overlap, and nothing branches on a test.
template <bool kHasSets>
HWY_INLINE void Descend(const KeyTrees& forest, const int32_t* keys,
                        int64_t stride, int step, int32_t* nodes, int count) {
  const KeySplit* splits = forest.splits.data();
  const int32_t* words = forest.set_words.data();
  int lists[2][kBlockRows];
  int* walks = lists[0];
  int* unfinished = lists[1];
  int left = 0;
  for (int i = 0; i < count; ++i) {
    walks[left] = i;
    left += nodes[i] >= 0 ? 1 : 0;
  }
  for (; left > 0; std::swap(walks, unfinished)) {
    for (const int i : absl::MakeSpan(walks, std::exchange(left, 0))) {
      const KeySplit& split = splits[nodes[i]];
      const auto [column, operand] = split.test;
      int side = 0;
      if (kHasSets && column < 0) {
        const int32_t key = keys[~column * stride + i * step];
        side = words[operand + (key >> 5)] >> (key & 31) & 1;
      } else {
        side = keys[column * stride + i * step] > operand ? 1 : 0;
      }
      const int32_t child = split.children[side];
      nodes[i] = child;
      unfinished[left] = i;
      left += child >= 0 ? 1 : 0;
    }
  }
}

// So many vectors of rows keep their exits in registers.
constexpr int kCrownVectors = std::min(kBlockRows / kLanes, 8);

void CrossCrown(const KeyTrees& forest, const KeyTree& tree,
                const int32_t* keys, int32_t* exits) {
  const hn::ScalableTag<int32_t> ints;
  const hn::ScalableTag<uint32_t> bits;
  hn::Vec<decltype(ints)> at[kCrownVectors];
  for (auto& each : at) each = hn::Zero(ints);
  for (const CrownSplit& split :
       forest.crowns.subspan(tree.first_crown_split, tree.crown_splits)) {
    const auto from = hn::Set(ints, split.from);
    const auto to = hn::Set(ints, split.to);
    const auto move_if = [&](int64_t column, auto passes) HWY_ATTR {
      const int32_t* first = keys + column * kBlockRows;
#pragma GCC unroll 8
      for (int v = 0; v < kCrownVectors; ++v) {
        const auto passed = passes(hn::LoadU(ints, first + v * kLanes));
        at[v] = hn::IfThenElse(hn::And(passed, hn::Eq(at[v], from)), to, at[v]);
      }
    };
    if (split.test.column >= 0) {
      const auto threshold = hn::Set(ints, split.test.operand);
      move_if(split.test.column,
              [&](auto key) HWY_ATTR { return hn::Gt(key, threshold); });
      continue;
    }
    const int32_t* words = &forest.set_words[split.test.operand];
    move_if(~split.test.column, [&](auto key) HWY_ATTR {
      const auto bit = hn::Shl(
          hn::Set(bits, 1), hn::And(hn::BitCast(bits, key), hn::Set(bits, 31)));
      return hn::TestBit(hn::GatherIndex(ints, words, hn::ShiftRight<5>(key)),
                         hn::BitCast(ints, bit));
    });
  }
  for (int v = 0; v < kCrownVectors; ++v)
    hn::StoreU(at[v], ints, exits + v * kLanes);
}

void WalkBlock(const KeyTrees& forest, const KeyTree& tree, const int32_t* keys,
               int rows, int32_t* leaves) {
  for (int row = 0; row < rows; row += kCrownVectors * kLanes)
    CrossCrown(forest, tree, keys + row, leaves + row);
  const int32_t* exits = &forest.exits[tree.first_exit];
  for (int row = 0; row < rows; ++row) leaves[row] = exits[leaves[row]];
  if (tree.is_all_crown != 0) return;
  if (forest.set_words.empty())
    return Descend<false>(forest, keys, kBlockRows, 1, leaves, rows);
  Descend<true>(forest, keys, kBlockRows, 1, leaves, rows);
}

void WalkRow(const KeyTrees& forest, absl::Span<const KeyTree> trees,
             const int32_t* keys, int stride, int32_t* leaves) {
  const auto count = static_cast<int>(trees.size());
  for (int i = 0; i < count; ++i) leaves[i] = trees[i].root;
  if (forest.set_words.empty())
    return Descend<false>(forest, keys, stride, 0, leaves, count);
  Descend<true>(forest, keys, stride, 0, leaves, count);
}

}  // namespace
}  // namespace inlay::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inlay {

HWY_EXPORT(WalkBlock);
HWY_EXPORT(WalkRow);

void FindLeavesOfBlock(const KeyTrees& forest, const KeyTree& tree,
                       const int32_t* keys, int rows, int32_t* leaves) {
  HWY_DYNAMIC_DISPATCH(WalkBlock)(forest, tree, keys, rows, leaves);
}

void FindLeavesOfRow(const KeyTrees& forest, absl::Span<const KeyTree> trees,
                     const int32_t* keys, int stride, int32_t* leaves) {
  HWY_DYNAMIC_DISPATCH(WalkRow)(forest, trees, keys, stride, leaves);
}

}  // namespace inlay
#endif
