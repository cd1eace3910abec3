#include "server/base/text.h"

#include "engine/tensor/quote.h"

namespace inlay {

std::string MessageForClient(const absl::Status& error) {
  // gRPC's clients drop trailers over 8 KiB, and a byte may be sent as three.
  constexpr size_t kMaxBytes = 2048;
  return ValidUtf8(Abridge(error.message(), kMaxBytes));
}

}  // namespace inlay
