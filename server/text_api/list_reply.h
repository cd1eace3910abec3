// A JSON reply that is mostly one list, written a slice at a time.
#ifndef SERVER_TEXT_API_LIST_REPLY_H_
#define SERVER_TEXT_API_LIST_REPLY_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "server/http/message.h"

namespace inlay {

struct ListReply {
  std::string head = "[";
  size_t count = 0;
  // Appends an item. It is called in order, on any thread, and later.
  std::function<void(size_t index, std::string& text)> append;
  std::string tail = "]";
  int64_t held_bytes = 0;  // By `append`, besides the model's output.
};

// `hold` gets what more it takes.
HttpReply WriteList(ListReply list, ReplyHold hold);

// With the fewest digits that give each back. They are finite.
void AppendNumber(float value, std::string& text);
void AppendNumbers(absl::Span<const float> values, std::string& text);

// Their indices, highest first. A tie goes to the lower index.
std::vector<size_t> Ranking(absl::Span<const float> scores);

}  // namespace inlay

#endif  // SERVER_TEXT_API_LIST_REPLY_H_
