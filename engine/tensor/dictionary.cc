#include "engine/tensor/dictionary.h"

#include <utility>

#include "engine/tensor/status.h"
#include "engine/tensor/strings.h"

namespace inlay {

absl::Status Dictionary::CheckLimits(int64_t strings, int64_t bytes) {
  if (strings > kMaxStrings)
    return Invalid("it is over the limit of ", kMaxStrings, " strings");
  if (bytes > kMaxTextBytes)
    return Invalid("it is over the limit of ", kMaxTextBytes, " bytes of text");
  return absl::OkStatus();
}

Dictionary::Dictionary(Tensor strings) : source_(std::move(strings)) {
  IdOf("");
  for (const absl::string_view text : source_.strings()) IdOf(text);
}

const int64_t* Dictionary::Find(absl::string_view text) const {
  if (const int64_t* id = base_ != nullptr ? base_->Find(text) : nullptr)
    return id;
  const auto found = ids_.find(text);
  return found != ids_.end() ? &found->second : nullptr;
}

int64_t Dictionary::IdOf(absl::string_view text) {
  if (const int64_t* id = Find(text)) return *id;
  ids_.emplace(text, size());
  texts_.push_back(text);
  return size() - 1;
}

int64_t Dictionary::Keep(std::string text) {
  if (const int64_t* id = Find(text)) return *id;
  kept_bytes_ += static_cast<int64_t>(2 * sizeof(text) + text.size());
  return IdOf(kept_.emplace_front(std::move(text)));
}

void Dictionary::FindIds(const Tensor& strings, int64_t* ids) {
  absl::string_view bytes(strings.data<char>(), strings.byte_size());
  FindIds(bytes, absl::MakeSpan(ids, strings.size()));
}

void Dictionary::FindIds(absl::string_view& bytes, absl::Span<int64_t> ids) {
  for (int64_t& id : ids) id = IdOf(TakeString(bytes).value_or(""));
}

int64_t Dictionary::bytes() const {
  return source_.byte_size() + kept_bytes_ +
         static_cast<int64_t>(texts_.capacity() * sizeof(absl::string_view) +
                              ids_.capacity() *
                                  (sizeof(decltype(ids_)::value_type) + 1));
}

Tensor Dictionary::ToTensor() const {
  return Tensor::OfStrings({std::ssize(texts_)}, texts_).value();
}

}  // namespace inlay
