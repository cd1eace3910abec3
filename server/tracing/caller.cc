#include "server/tracing/caller.h"

#include <algorithm>
#include <random>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "engine/tensor/quote.h"

namespace inlay {
namespace {

bool IsLowerHex(absl::string_view text, size_t digits) {
  return text.size() == digits &&
         text.find_first_not_of("0123456789abcdef") == absl::string_view::npos;
}

uint64_t HexValue(absl::string_view digits) {
  uint64_t value = 0;
  return absl::SimpleHexAtoi(digits, &value) ? value : 0;
}

}  // namespace

// It is VERSION-TRACE-SPAN-FLAGS. A later version than 00 may add fields.
std::optional<TraceParent> TraceParent::Parse(absl::string_view header) {
  if (header.empty()) return std::nullopt;
  const std::vector<absl::string_view> parts =
      absl::StrSplit(header, absl::MaxSplits('-', 4));
  if (parts.size() < 4 || !IsLowerHex(parts[0], 2) || parts[0] == "ff" ||
      (parts[0] == "00" && parts.size() > 4) || !IsLowerHex(parts[1], 32) ||
      !IsLowerHex(parts[2], 16) || !IsLowerHex(parts[3], 2))
    return std::nullopt;
  const TraceParent parent{.trace_high = HexValue(parts[1].substr(0, 16)),
                           .trace_low = HexValue(parts[1].substr(16)),
                           .span = HexValue(parts[2]),
                           .sampled = (HexValue(parts[3]) & 1) != 0};
  if ((parent.trace_high | parent.trace_low) == 0 || parent.span == 0)
    return std::nullopt;
  return parent;
}

std::string TraceParent::ToString() const {
  return absl::StrFormat("00-%s-%016x-%02x", TraceId(), span, sampled ? 1 : 0);
}

std::string TraceParent::TraceId() const {
  return absl::StrFormat("%016x%016x", trace_high, trace_low);
}

Caller Caller::Of(const Headers& headers) {
  constexpr size_t kMaxStateBytes = 512;  // The least that W3C asks for.
  Caller caller{.parent = TraceParent::Parse(headers["traceparent"]),
                .request_id = Abridge(headers["x-request-id"], kMaxIdBytes)};
  if (!caller.parent) return caller;
  std::string state = headers.Joined("tracestate");
  if (state.size() > kMaxStateBytes) {  // Only whole entries are dropped.
    const size_t comma = state.rfind(',', kMaxStateBytes);
    state.resize(comma != std::string::npos ? comma : 0);
  }
  if (std::ranges::all_of(state, absl::ascii_isprint))
    caller.trace_state = state;
  return caller;
}

uint64_t RandomId() {
  thread_local std::mt19937_64 engine = [] {
    std::random_device device;
    std::seed_seq seeds{device(), device(), device(), device()};
    return std::mt19937_64(seeds);
  }();
  return std::max<uint64_t>(engine(), 1);
}

}  // namespace inlay
