// Reading a tensor's numbers from JSON. As simdjson does, these report faults
// by exceptions.
#ifndef SERVER_KSERVE_JSON_NUMBERS_H_
#define SERVER_KSERVE_JSON_NUMBERS_H_
#include <simdjson.h>

#include <cmath>
#include <limits>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "engine/tensor/status.h"

namespace inlay::kserve {

namespace json = simdjson::ondemand;

inline absl::StatusOr<absl::string_view> WithoutByteOrderMark(
    absl::string_view body) {
  if (absl::StartsWith(body, "\xFF\xFE") || absl::StartsWith(body, "\xFE\xFF"))
    return Invalid("the body is UTF-16; expected UTF-8");
  return absl::StripPrefix(body, "\xEF\xBB\xBF");
}

// A whole number may be written as 8.0, up to where doubles hold every one.
template <typename T>
std::optional<T> Integer(json::value value) {
  constexpr double kLargestExact = 0x1p53;
  const auto in_range = [](auto number) {
    return std::in_range<T>(number) ? std::optional(static_cast<T>(number))
                                    : std::nullopt;
  };
  if (value.is_integer()) {
    return value.is_negative() ? in_range(int64_t{value.get_int64()})
                               : in_range(uint64_t{value.get_uint64()});
  }
  const double number = value.get_double();
  if (number != std::trunc(number) || std::abs(number) >= kLargestExact)
    return std::nullopt;
  return in_range(static_cast<int64_t>(number));
}

template <typename T>
T Number(json::value value) {
  if constexpr (std::is_same_v<T, bool>) {
    return value.get_bool();
  } else if constexpr (std::is_integral_v<T>) {
    if (const std::optional<T> number = Integer<T>(value)) return *number;
    throw simdjson::simdjson_error(simdjson::NUMBER_OUT_OF_RANGE);
  } else {
    // JSON has no words for these. Python writes the first three, RapidJSON
    // reads the next two, and others write null.
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    constexpr std::pair<absl::string_view, double> kWords[] = {
        {"NaN", NAN},       {"Infinity", kInfinity}, {"-Infinity", -kInfinity},
        {"Inf", kInfinity}, {"-Inf", -kInfinity},    {"null", NAN}};
    using Wide = std::conditional_t<std::is_same_v<T, double>, double, float>;
    const std::string_view token = value.raw_json_token();
    const absl::string_view word =
        absl::StripTrailingAsciiWhitespace({token.data(), token.size()});
    for (const auto& [known, special] : kWords) {
      if (word == known) return T(static_cast<Wide>(special));
    }
    const T number(static_cast<Wide>(double{value.get_double()}));
    if (std::isinf(static_cast<Wide>(number)))
      throw simdjson::simdjson_error(simdjson::NUMBER_OUT_OF_RANGE);
    return number;
  }
}

template <typename T>
void AppendNumber(json::value value, std::string& raw) {
  const T number = Number<T>(value);
  raw.append(reinterpret_cast<const char*>(&number), sizeof(T));
}

}  // namespace inlay::kserve

#endif  // SERVER_KSERVE_JSON_NUMBERS_H_
