// Finding elements by positions that a tensor gives.
#ifndef ENGINE_OPS_INDEXING_H_
#define ENGINE_OPS_INDEXING_H_

#include <cstdint>

#include "engine/ops/op.h"

namespace inlay {

// Input i, which must be int64 or int32, as int64.
Value Indices(Op& op, size_t i);

// ONNX's Gather and GatherElements.
Value Take(Op& op, const Value& data, int axis, const Value& indices);
Value TakeElements(Op& op, const Value& data, int axis, const Value& indices);

// These check int64 `indices` into a tensor of `shape`, and turn them into
// row-major positions. Here each index replaces its own coordinate on `axis`.
Value ElementPositions(Op& op, const Shape& shape, int axis,
                       const Value& indices);
// Here the last axis of `indices` gives the coordinates that follow
// `batch_axes`, and a position counts slices of the axes that remain.
Value SlicePositions(Op& op, const Shape& shape, int64_t batch_axes,
                     const Value& indices);

}  // namespace inlay

#endif  // ENGINE_OPS_INDEXING_H_
