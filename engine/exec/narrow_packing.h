// Weights in the panels of kernels/narrow_gemm.h.
#ifndef ENGINE_EXEC_NARROW_PACKING_H_
#define ENGINE_EXEC_NARROW_PACKING_H_

#include <cstddef>
#include <cstdint>

#include "engine/kernels/copy.h"
#include "engine/kernels/narrow_gemm.h"

namespace inlay {

// Floats, or for kIntegers bytes.
struct PanelSource {
  DataType type;
  const std::byte* data;
  BlockStrides strides;
  int64_t depth;
  int64_t columns;  // At most a panel's width.
};
void PackPanel(Arithmetic arithmetic, const PanelSource& source,
               int32_t* panel);

// Writes back a source of bytes.
void UnpackPanel(const int32_t* panel, const PanelSource& source);

}  // namespace inlay

#endif  // ENGINE_EXEC_NARROW_PACKING_H_
