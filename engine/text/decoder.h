// Turns tokens back into text.
#ifndef ENGINE_TEXT_DECODER_H_
#define ENGINE_TEXT_DECODER_H_

#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/json/json.h"

namespace inlay::text {

// Of a token that is one byte, as "<0xE2>", or is in GPT-2's alphabet.
std::string RawBytesOf(const std::string& token);

// Immutable once it is built, and so thread-safe.
class Decoder {
 public:
  using Tokens = std::vector<std::string>;  // Each is valid UTF-8.

  // An error is left in its document.
  static Decoder Read(const JsonValue& step);
  static Decoder ForBert();

  absl::StatusOr<std::string> Decode(Tokens tokens) const;

 private:
  void Add(const JsonValue& part);

  std::vector<std::function<absl::StatusOr<Tokens>(Tokens)>> parts_;
};

}  // namespace inlay::text

#endif  // ENGINE_TEXT_DECODER_H_
