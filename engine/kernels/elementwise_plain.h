// The element-wise kernels that are plain loops, for every element type.
#ifndef ENGINE_KERNELS_ELEMENTWISE_PLAIN_H_
#define ENGINE_KERNELS_ELEMENTWISE_PLAIN_H_

#include "engine/kernels/elementwise.h"

namespace inlay {

// As FindElementKernel, which prefers a vector kernel where there is one.
ElementKernel FindPlainElementKernel(MapOp op, DataType type, DataType result);

}  // namespace inlay

#endif  // ENGINE_KERNELS_ELEMENTWISE_PLAIN_H_
