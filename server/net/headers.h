// A request's headers, over either version of HTTP.
#ifndef SERVER_NET_HEADERS_H_
#define SERVER_NET_HEADERS_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "absl/strings/string_view.h"

namespace inlay {

// Room for cookies and tokens.
inline constexpr uint32_t kMaxHeaderBytes = 32 << 10;

// They are kept as one text, since many short fields would take far more memory
// as objects.
class Headers {
 public:
  // Each is cut off after kMaxHeaderBytes.
  void Add(absl::string_view name, absl::string_view value);
  void Clear() { text_.clear(); }

  // The first with this name, in any case. Empty if there is none.
  absl::string_view operator[](absl::string_view name) const;

  // All with this name, as one list with commas.
  std::string Joined(absl::string_view name) const;

  size_t bytes() const { return text_.size(); }

 private:
  // What precedes each field's name and value, so that a search can skip them.
  struct Sizes {
    uint16_t name;
    uint16_t value;
  };

  // The next at or after `at`, which it moves past that.
  std::optional<absl::string_view> FindNext(absl::string_view name,
                                            size_t& at) const;

  std::string text_;
};

}  // namespace inlay

#endif  // SERVER_NET_HEADERS_H_
