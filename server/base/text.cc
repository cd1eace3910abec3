#include "server/base/text.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"

namespace inlay {

std::string MessageForClient(const absl::Status& error) {
  // gRPC's clients drop trailers over 8 KiB, and a byte may be sent as three.
  constexpr size_t kMaxBytes = 2048;
  return ValidUtf8(Abridge(error.message(), kMaxBytes));
}

absl::StatusOr<int32_t> ParseWholeNumber(absl::string_view text,
                                         int32_t least) {
  int32_t number = 0;
  if (absl::SimpleAtoi(text, &number) && number >= least) return number;
  return Invalid("expected a whole number of at least ", least, ", got ",
                 Quote(text));
}

std::string PercentEncoded(absl::string_view text, absl::string_view others) {
  std::string encoded;
  for (const char byte : text) {
    if (absl::ascii_isprint(byte) && byte != '%' &&
        !absl::StrContains(others, byte)) {
      encoded += byte;
    } else {
      absl::StrAppendFormat(&encoded, "%%%02X", static_cast<uint8_t>(byte));
    }
  }
  return encoded;
}

}  // namespace inlay
