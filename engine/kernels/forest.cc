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

using Keys = hn::ScalableTag<int32_t>;
constexpr Keys kKeys;

// Some walks through trees, and the node that each has come to.
struct Walks {
  HWY_INLINE void Add(hn::Vec<Keys> walk, hn::Vec<Keys> node,
                      hn::Mask<Keys> chosen) {
    hn::StoreU(hn::Compress(walk, chosen), kKeys, indices + count);
    hn::StoreU(hn::Compress(node, chosen), kKeys, nodes + count);
    count += static_cast<int>(hn::CountTrue(kKeys, chosen));
  }

  HWY_ALIGN int32_t indices[kBlockRows + kLanes];
  HWY_ALIGN int32_t nodes[kBlockRows + kLanes];
  int count = 0;
};

// Takes each of `count` walks from its node to its leaf. Walk i has the keys
// that begin at keys[i * kStep]. All go down a level together, so their loads
// overlap, and nothing branches on a test.
//
// Those that have ended are dropped in a pass of their own. If a store's
// address waited for a load, so would later loads, on hosts that forbid
// guessing.
template <bool kHasSets, int kStep>
HWY_INLINE void Descend(const KeyTrees& forest, const int32_t* keys,
                        int64_t stride, int32_t* leaves, int count) {
  const KeySplit* splits = forest.splits.data();
  const int32_t* words = forest.set_words.data();
  Walks going;
  Walks ended;
  for (int i = 0; i < kBlockRows; i += kLanes) {
    hn::Store(hn::Iota(kKeys, i), kKeys, going.indices + i);
    hn::Store(hn::LoadU(kKeys, leaves + i), kKeys, going.nodes + i);
  }
  for (bool some_ended = true;;) {
    if (some_ended) {
      going.count = 0;
      for (int i = 0; i < count; i += kLanes) {
        const auto walk = hn::Load(kKeys, going.indices + i);
        const auto node = hn::Load(kKeys, going.nodes + i);
        const auto is_leaf = hn::Lt(node, hn::Zero(kKeys));
        going.Add(walk, node,
                  hn::AndNot(is_leaf, hn::FirstN(kKeys, count - i)));
        ended.Add(walk, node, hn::And(is_leaf, hn::FirstN(kKeys, count - i)));
      }
      count = going.count;
      if (count == 0) break;
    }
    int32_t signs = 0;
    for (int i = 0; i < count; ++i) {
      const int32_t* own = keys + going.indices[i] * kStep;
      const KeySplit& split = splits[going.nodes[i]];
      const auto [column, operand] = split.test;
      int side = 0;
      if (kHasSets && column < 0) {
        const int32_t key = own[~column * stride];
        side = words[operand + (key >> 5)] >> (key & 31) & 1;
      } else {
        side = own[column * stride] > operand ? 1 : 0;
      }
      signs |= going.nodes[i] = split.children[side];
    }
    some_ended = signs < 0;
  }
  for (int i = 0; i < ended.count; ++i)
    leaves[ended.indices[i]] = ended.nodes[i];
}

// So many vectors of rows keep their exits in registers.
constexpr int kCrownVectors = std::min(kBlockRows / kLanes, 8);
#define INLAY_FOR_CROWN(v) \
  _Pragma("GCC unroll 8") for (int v = 0; (v) < kCrownVectors; ++(v))

HWY_INLINE hn::Mask<Keys> HasBit(const int32_t* words, hn::Vec<Keys> key) {
  const hn::ScalableTag<uint32_t> bits;
  const auto bit = hn::Shl(hn::Set(bits, 1),
                           hn::And(hn::BitCast(bits, key), hn::Set(bits, 31)));
  return hn::TestBit(hn::GatherIndex(kKeys, words, hn::ShiftRight<5>(key)),
                     hn::BitCast(kKeys, bit));
}

void CrossCrown(const KeyTrees& forest, const KeyTree& tree,
                const int32_t* keys, int32_t* exits) {
  hn::Vec<Keys> at[kCrownVectors];
  INLAY_FOR_CROWN(v) at[v] = hn::Zero(kKeys);
  for (const CrownSplit& split :
       forest.crowns.subspan(tree.first_crown_split, tree.crown_splits)) {
    const auto from = hn::Set(kKeys, split.from);
    const auto to = hn::Set(kKeys, split.to);
    const auto [column, operand] = split.test;
    if (HWY_LIKELY(column >= 0)) {
      const int32_t* first = keys + int64_t{column} * kBlockRows;
      const auto threshold = hn::Set(kKeys, operand);
      INLAY_FOR_CROWN(v) {
        const auto passes =
            hn::Gt(hn::LoadU(kKeys, first + v * kLanes), threshold);
        at[v] = hn::IfThenElse(hn::And(passes, hn::Eq(at[v], from)), to, at[v]);
      }
    } else {
      const int32_t* first = keys + int64_t{~column} * kBlockRows;
      INLAY_FOR_CROWN(v) {
        const auto passes = HasBit(&forest.set_words[operand],
                                   hn::LoadU(kKeys, first + v * kLanes));
        at[v] = hn::IfThenElse(hn::And(passes, hn::Eq(at[v], from)), to, at[v]);
      }
    }
  }
  INLAY_FOR_CROWN(v) hn::StoreU(at[v], kKeys, exits + v * kLanes);
}

#undef INLAY_FOR_CROWN

void WalkBlock(const KeyTrees& forest, const KeyTree& tree, const int32_t* keys,
               int rows, int32_t* leaves) {
  for (int row = 0; row < rows; row += kCrownVectors * kLanes)
    CrossCrown(forest, tree, keys + row, leaves + row);
  const int32_t* exits = &forest.exits[tree.first_exit];
  for (int row = 0; row < rows; ++row) leaves[row] = exits[leaves[row]];
  if (tree.is_all_crown != 0) return;
  if (forest.set_words.empty())
    return Descend<false, 1>(forest, keys, kBlockRows, leaves, rows);
  Descend<true, 1>(forest, keys, kBlockRows, leaves, rows);
}

void WalkRow(const KeyTrees& forest, absl::Span<const KeyTree> trees,
             const int32_t* keys, int stride, int32_t* leaves) {
  const auto count = static_cast<int>(trees.size());
  for (int i = 0; i < count; ++i) leaves[i] = trees[i].root;
  if (forest.set_words.empty())
    return Descend<false, 0>(forest, keys, stride, leaves, count);
  Descend<true, 0>(forest, keys, stride, leaves, count);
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
