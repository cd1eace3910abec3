#include "cli/convert.h"

#include <cmath>
#include <limits>
#include <optional>
#include <type_traits>

#include "absl/strings/str_format.h"
#include "engine/tensor/status.h"
#include "engine/tensor/types.h"

namespace inlay::cli {
namespace {

static_assert(std::numeric_limits<Number>::digits >= 64);

template <typename T>
Number ToNumber(T value) {
  if constexpr (std::is_arithmetic_v<T>) {
    return value;
  } else {
    return static_cast<float>(value);
  }
}

// `value` as a T, if it fits.
template <typename T>
std::optional<T> FromNumber(Number value, bool may_round) {
  T result;
  if constexpr (std::is_integral_v<T>) {
    using Limits = std::numeric_limits<T>;
    if (!(value >= Limits::min() && value <= Limits::max())) return {};
    result = static_cast<T>(value);
    may_round = false;
  } else if constexpr (std::is_floating_point_v<T>) {
    result = static_cast<T>(value);
  } else {
    result = T(static_cast<float>(value));
  }
  const Number kept = ToNumber(result);
  const bool fits =
      may_round ? std::isfinite(kept) == std::isfinite(value) : kept == value;
  return fits ? std::optional(result) : std::nullopt;
}

}  // namespace

Number ElementAt(const Tensor& tensor, int64_t index) {
  return VisitType(tensor.type(), [&]<typename T>(T) {
    return ToNumber(tensor.data<T>()[index]);
  });
}

std::string FormatElement(const Tensor& tensor, int64_t index) {
  const Number value = ElementAt(tensor, index);
  if (tensor.type() == DataType::kBool) return value != 0 ? "true" : "false";
  return IsFloat(tensor.type()) ? absl::StrFormat("%.4g", value)
                                : absl::StrFormat("%.0f", value);
}

absl::StatusOr<Tensor> Convert(const Tensor& tensor, DataType type) {
  if (tensor.type() == type) return tensor;
  INLAY_ASSIGN_OR_RETURN(Tensor result, Tensor::Allocate(type, tensor.shape()));
  const bool may_round = IsFloat(tensor.type());
  INLAY_RETURN_IF_ERROR(VisitType(type, [&]<typename T>(T) {
    for (int64_t i = 0, size = tensor.size(); i < size; ++i) {
      const Number value = ElementAt(tensor, i);
      const std::optional<T> converted = FromNumber<T>(value, may_round);
      if (!converted) {
        return Invalid("expected ", TypeName(type), ", got ",
                       TypeName(tensor.type()), " whose value ",
                       may_round ? absl::StrFormat("%.17g", value)
                                 : FormatElement(tensor, i),
                       " at index ", i, " does not fit");
      }
      result.mutable_data<T>()[i] = *converted;
    }
    return absl::OkStatus();
  }));
  return result;
}

}  // namespace inlay::cli
