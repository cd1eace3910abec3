// Finds the leaves that rows reach in decision trees.
//
// A row is a list of 32-bit *keys*, one for each *column*, which are in the
// same order as the values that they stand for. Every numeric split is then one
// comparison of integers. trees/layout.h makes all this.
#ifndef ENGINE_KERNELS_FOREST_H_
#define ENGINE_KERNELS_FOREST_H_

#include <cstdint>

#include "absl/types/span.h"

namespace inlay {

// The rows of a *block* go through a tree together.
inline constexpr int kBlockRows = 64;

// Whether a row goes to the second child.
struct KeyTest {
  // It does if its key in this column is above `operand`. A negative column
  // stands for ~column, and then it does if the key's bit is set, among the
  // words that begin at `operand`.
  int32_t column;
  int32_t operand;
};

struct KeySplit {
  KeyTest test;
  int32_t children[2];  // A split's index, or ~ that of a leaf's first value.
};

// A tree's first few dozen splits are its *crown*. A vector of rows takes every
// one of those tests, with no gather or branch. The ways out of the crown are
// numbered from left to right, and each row starts at exit 0. Parents come
// before their children.
struct CrownSplit {
  KeyTest test;
  int32_t from;  // The first exit below it. A row that is there and passes
  int32_t to;    // moves to the first below its second child.
};

struct KeyTree {
  int32_t root;  // As a child is.
  int32_t first_crown_split;
  int32_t crown_splits;
  int32_t first_exit;
  int32_t first_target;  // Each leaf has a value for this target,
  int32_t targets;       // and so many in all.
  int32_t is_all_crown;
};

struct KeyTrees {
  absl::Span<const KeyTree> trees;
  absl::Span<const KeySplit> splits;
  absl::Span<const CrownSplit> crowns;
  absl::Span<const int32_t> exits;  // As children are.
  absl::Span<const int32_t> set_words;
};

// Both write leaves as children are written, and have room for kBlockRows.

// For the first `rows` of a block in one tree. `keys` is [columns, kBlockRows],
// and all of it is valid.
void FindLeavesOfBlock(const KeyTrees& forest, const KeyTree& tree,
                       const int32_t* keys, int rows, int32_t* leaves);

// For one row, whose keys are `stride` apart, in up to kBlockRows trees.
void FindLeavesOfRow(const KeyTrees& forest, absl::Span<const KeyTree> trees,
                     const int32_t* keys, int stride, int32_t* leaves);

}  // namespace inlay

#endif  // ENGINE_KERNELS_FOREST_H_
