// Reads the parameters that a servable knows.
#ifndef SERVER_BACKENDS_PARAMETER_READER_H_
#define SERVER_BACKENDS_PARAMETER_READER_H_
#include <cstdint>
#include <optional>
#include <string>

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
    const std::string what = absl::StrCat("a whole number from 1 to ", most);
    const std::optional<int64_t> count = Find<int64_t>(name, what);
    if (count && (*count < 1 || *count > most))
      Expected(name, absl::StrCat(what, ", got ", *count));
    return count;
  }

  void Expected(const char* name, absl::string_view what) {
    status_.Update(Invalid("expected ", Quote(name), " to be ", what));
  }

 private:
  template <typename T>
  std::optional<T> Find(const char* name, absl::string_view what) {
    for (const auto& [key, value] : parameters_) {
      if (key != name) continue;
      if (const T* found = std::get_if<T>(&value)) return *found;
      Expected(name, what);
    }
    return std::nullopt;
  }

  const ModelParameters& parameters_;
  absl::Status status_;
};

}  // namespace inlay

#endif  // SERVER_BACKENDS_PARAMETER_READER_H_
