// Euclidean distances.
#ifndef ENGINE_KERNELS_DISTANCES_H_
#define ENGINE_KERNELS_DISTANCES_H_

#include <cstdint>

namespace inlay {

// From a point of `depth` coordinates to each column of a [depth, width]
// matrix.
void SquareDistances(const float* point, const float* columns, int64_t depth,
                     int64_t width, float* out);

}  // namespace inlay

#endif  // ENGINE_KERNELS_DISTANCES_H_
