// MatMul, for the commands that have a Narrowing.
#ifndef ENGINE_EXEC_NARROW_MATMUL_H_
#define ENGINE_EXEC_NARROW_MATMUL_H_

#include <cstdint>

#include "absl/types/span.h"
#include "engine/exec/matmul.h"

namespace inlay {

// Whether neither has one, or theirs differ only in what applies to rows.
bool NarrowAlike(const Product& a, const Product& b);

// `rows` is their total.
void ExecuteNarrow(absl::Span<const Product> products, int64_t rows);

// Like MultiplyRows, for a product whose rows are floats.
void MultiplyNarrowRows(const Product& product, int64_t count, RowRange in,
                        RowRange residual, RowRange out);

}  // namespace inlay

#endif  // ENGINE_EXEC_NARROW_MATMUL_H_
