#include "server/text_api/list_reply.h"

#include <algorithm>
#include <charconv>
#include <numeric>
#include <utility>

namespace inlay {
namespace {

// It takes a millisecond or so to write.
constexpr size_t kListSliceBytes = 256 << 10;

}  // namespace

HttpReply WriteList(ListReply list, ReplyHold hold) {
  int64_t held = list.held_bytes;
  HttpReply reply{.body = std::move(list.head), .hold = std::move(hold)};
  auto write = [list = std::move(list),
                next = size_t{0}](std::string& slice) mutable {
    for (; next < list.count && slice.size() < kListSliceBytes; ++next) {
      if (next > 0) slice += ',';
      list.append(next, slice);
    }
    if (next == list.count) slice += list.tail;
    return next < list.count;
  };
  if (write(reply.body)) {
    reply.SetSlices(std::move(write));
    held += kListSliceBytes;
  } else {
    held = 0;
  }
  TransferBudget::Lease& lease = reply.hold.lease;
  lease.Resize(lease.bytes() + held + std::ssize(reply.body));
  return reply;
}

void AppendNumber(float value, std::string& text) {
  char digits[32];
  char* end = std::to_chars(digits, std::end(digits), value).ptr;
  text.append(digits, end);
  // Typed clients want a float to look like one.
  if (std::none_of(digits, end, [](char c) { return c == '.' || c == 'e'; }))
    text += ".0";
}

void AppendNumbers(absl::Span<const float> values, std::string& text) {
  text += '[';
  for (size_t i = 0; i < values.size(); ++i) {
    if (i > 0) text += ',';
    AppendNumber(values[i], text);
  }
  text += ']';
}

std::vector<size_t> Ranking(absl::Span<const float> scores) {
  std::vector<size_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](size_t index) { return scores[index]; });
  return order;
}

}  // namespace inlay
