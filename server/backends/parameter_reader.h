// Reads the parameters that a servable knows.
#ifndef SERVER_BACKENDS_PARAMETER_READER_H_
#define SERVER_BACKENDS_PARAMETER_READER_H_
#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"
#include "server/model/parameters.h"

namespace inlay {

// Keeps the first error.
class ParameterReader {
 public:
  explicit ParameterReader(const ModelParameters& parameters)
      : parameters_(parameters) {}

  const absl::Status& status() const { return status_; }

  std::optional<bool> Flag(const char* name) {
    return Find<bool>(name, "true or false");
  }
  std::optional<std::string> Name(const char* name) {
    return Find<std::string>(name, "a name");
  }
  std::optional<int64_t> Count(const char* name, int64_t most) {
    return Whole(name, 1, most);
  }
  std::optional<int64_t> Whole(const char* name, int64_t least, int64_t most) {
    return Within(name, "a whole number", least, most);
  }
  std::optional<double> Number(const char* name, double least, double most) {
    return Within(name, "a number", least, most);
  }

  // Fails if there is one that has not been asked for.
  void RefuseOthers() {
    for (const auto& [name, value] : parameters_) {
      if (std::ranges::count(asked_, name) == 0)
        status_.Update(
            Invalid("the parameter ", Quote(name), " is not implemented"));
    }
  }

  void Expected(const char* name, absl::string_view what) {
    status_.Update(Invalid("expected ", Quote(name), " to be ", what));
  }

 private:
  template <typename T>
  std::optional<T> Within(const char* name, const char* kind, T least, T most) {
    const std::string what = absl::StrCat(kind, " from ", least, " to ", most);
    const std::optional<T> number = Find<T>(name, what);
    if (number && !(*number >= least && *number <= most))
      Expected(name, absl::StrCat(what, ", got ", *number));
    return number;
  }

  template <typename T>
  std::optional<T> Find(const char* name, absl::string_view what) {
    asked_.emplace_back(name);
    for (const auto& [key, value] : parameters_) {
      if (key != name) continue;
      if (const T* found = std::get_if<T>(&value)) return *found;
      if constexpr (std::is_same_v<T, double>) {
        if (const auto* whole = std::get_if<int64_t>(&value)) return *whole;
        // Triton's gRPC clients have no way to send a fraction but as a string.
        const auto* text = std::get_if<std::string>(&value);
        if (double number = 0;
            text != nullptr && absl::SimpleAtod(*text, &number))
          return number;
      }
      Expected(name, what);
    }
    return std::nullopt;
  }

  const ModelParameters& parameters_;
  std::vector<absl::string_view> asked_;
  absl::Status status_;
};

}  // namespace inlay

#endif  // SERVER_BACKENDS_PARAMETER_READER_H_
