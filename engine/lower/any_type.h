// The steps whose kernels take only float32, made from others for other types.
#ifndef ENGINE_LOWER_ANY_TYPE_H_
#define ENGINE_LOWER_ANY_TYPE_H_

#include "engine/kernels/scalar.h"
#include "engine/lower/builder.h"
#include "engine/tensor/status.h"
#include "engine/tensor/types.h"

namespace inlay {

// Neither takes an empty operand. The products are in order, as one axis.
Value MultiplyAnyType(Builder& builder, const MatMulStep& step,
                      const Reading& rows, const Reading& weights);
Value NormalizeAnyType(Builder& builder, const NormalizeStep& step,
                       const Value& x);

// These give the routine that `make` returns for a value of the C++ type, which
// must be an integer, a float or a double...
template <typename Make>
Routine ForNumbers(Builder& builder, DataType type, const char* name,
                   Make make) {
  return VisitType(type, [&]<typename T>(T) -> Routine {
    if constexpr (scalar::Number<T>) return {name, make(T{})};
    builder.Fail(Invalid("expected numbers, got ", TypeName(type)));
    return {};
  });
}

// ...or just one of the last two.
template <typename Make>
Routine ForReals(Builder& builder, DataType type, const char* name, Make make) {
  if (type == DataType::kFloat32) return {name, make(float{})};
  if (type == DataType::kFloat64) return {name, make(double{})};
  builder.Fail(Invalid("expected floats, got ", TypeName(type)));
  return {};
}

}  // namespace inlay

#endif  // ENGINE_LOWER_ANY_TYPE_H_
