#include "engine/text/tokenizer.h"

#include <algorithm>
#include <utility>

#include "engine/tensor/status.h"
#include "engine/text/steps.h"

namespace inlay::text {
namespace {

// How many tokens each text of a pair keeps, if together they may have `room`.
// The shorter keeps up to half, and the longer the rest.
std::pair<size_t, size_t> ShareRoom(size_t first, size_t second, size_t room) {
  if (first + second <= room) return {first, second};
  const size_t shorter = std::min({first, second, room / 2});
  if (first > second) return {room - shorter, shorter};
  return {shorter, room - shorter};
}

// Returns whether it removed any.
bool Truncate(std::vector<Token>& tokens, size_t kept, bool left) {
  if (tokens.size() <= kept) return false;
  if (left) tokens.erase(tokens.begin(), tokens.end() - std::ptrdiff_t(kept));
  tokens.resize(kept);
  return true;
}

}  // namespace

absl::StatusOr<std::vector<Token>> Tokenizer::Steps::Tokenize(
    absl::string_view text, size_t enough,
    const AddedTokens::Filter& takes) const {
  INLAY_RETURN_IF_ERROR(Check(text));
  std::vector<Token> tokens;
  // No step has this code for an error of its own.
  const auto go_on = [&] {
    return tokens.size() > enough ? absl::CancelledError() : absl::OkStatus();
  };
  const auto on_word = [&](Piece word) {
    INLAY_RETURN_IF_ERROR(model->Tokenize(word, tokens));
    return go_on();
  };
  const auto on_normalized = [&](Piece part) {
    return pre_tokenizer.Split(part, on_word);
  };
  const auto on_raw = [&](Piece part) {
    INLAY_ASSIGN_OR_RETURN(const AlignedText normal, normalizer.Apply(part));
    return added_tokens.Split(normal.piece(), /*normalized=*/true, takes,
                              tokens, on_normalized);
  };
  const absl::Status status = added_tokens.Split(
      AlignedText(text).piece(), /*normalized=*/false, takes, tokens, on_raw);
  if (!status.ok() && !absl::IsCancelled(status)) return status;
  if (post_processor.trims_origins) TrimOrigins(text, tokens);
  return tokens;
}

void Tokenizer::Steps::TrimOrigins(absl::string_view text,
                                   std::vector<Token>& tokens) const {
  for (auto& [id, origin] : tokens) {
    const bool starts_text = origin.begin == 0;
    const uint32_t begin = origin.begin;
    while (origin.begin < origin.end && text[origin.begin] == ' ')
      ++origin.begin;
    if (starts_text && post_processor.has_prefix_space && origin.begin == 1)
      origin.begin = begin;
    while (origin.begin < origin.end && text[origin.end - 1] == ' ')
      --origin.end;
  }
}

absl::Status Tokenizer::Check(absl::string_view text) {
  if (text.size() > kMaxTextBytes) {
    return Invalid("it has ", text.size(), " bytes, but the limit is ",
                   kMaxTextBytes);
  }
  if (const std::optional<size_t> offset = FindInvalidUtf8(text))
    return Invalid("it is not UTF-8, at byte ", *offset);
  return absl::OkStatus();
}

absl::StatusOr<Encoding> Tokenizer::Encode(
    absl::string_view text, std::optional<absl::string_view> second,
    const EncodeOptions& options) const {
  const PostProcessor::Template& slots =
      second ? steps_->post_processor.pair : steps_->post_processor.single;
  const size_t specials =
      options.adds_special_tokens ? slots.size() - (second ? 2 : 1) : 0;
  if (specials > options.max_tokens) {
    return Invalid("the limit of ", options.max_tokens,
                   " tokens leaves no room for the special ones");
  }
  const size_t room = options.max_tokens - specials;
  const bool left = options.truncates_left;
  // Which text of a pair is the longer matters, however long both are.
  INLAY_ASSIGN_OR_RETURN(
      std::vector<Token> first_tokens,
      steps_->Tokenize(text, left || second ? SIZE_MAX : room,
                       options.takes_added));
  INLAY_ASSIGN_OR_RETURN(
      std::vector<Token> second_tokens,
      steps_->Tokenize(second.value_or(""),
                       left ? SIZE_MAX : std::max(room, first_tokens.size())));

  Encoding encoding;
  encoding.truncated = Truncate(second_tokens, options.max_second_tokens, left);
  const auto [first_kept, second_kept] =
      ShareRoom(first_tokens.size(), second_tokens.size(), room);
  encoding.truncated |= Truncate(first_tokens, first_kept, left);
  encoding.truncated |= Truncate(second_tokens, second_kept, left);
  encoding.tokens.reserve(first_kept + second_kept + specials);
  for (const PostProcessor::Slot& slot : slots) {
    if (!slot.special) {
      for (const auto& [id, origin] :
           slot.second ? second_tokens : first_tokens)
        encoding.tokens.push_back({.id = id,
                                   .type = slot.type,
                                   .begin = origin.begin,
                                   .end = origin.end});
    } else if (options.adds_special_tokens) {
      encoding.tokens.push_back(
          {.id = *slot.special, .type = slot.type, .from_template = true});
    }
  }
  return encoding;
}

absl::StatusOr<std::string> Tokenizer::Decode(absl::Span<const int32_t> ids,
                                              bool skips_special_tokens) const {
  Decoder::Tokens tokens;
  size_t bytes = 0;
  for (const int32_t id : ids) {
    const absl::string_view token = TextOf(id);
    if (token.empty()) return Invalid("no token has the id ", id);
    if (skips_special_tokens && IsSpecial(id)) continue;
    // Decoding shortens a token to no less than about a sixth.
    if ((bytes += token.size()) > 8 * kMaxTextBytes)
      return Invalid("its text is over the limit of ", kMaxTextBytes, " bytes");
    tokens.emplace_back(token);
  }
  return steps_->decoder.Decode(std::move(tokens));
}

absl::string_view Tokenizer::TextOf(int32_t id) const {
  const AddedToken* added = steps_->added_tokens.Find(id);
  if (added != nullptr) return added->content;
  return steps_->model->vocabulary().TextOf(id);
}

// A decoder may drop the space before a text's first token.
std::string Tokenizer::BytesOf(int32_t id) const {
  const std::string once = Decode({id}, false).value_or("");
  if (once.find(kReplacementUtf8) != std::string::npos)
    return RawBytesOf(std::string(TextOf(id)));
  const std::string twice = Decode({id, id}, false).value_or("");
  return twice.starts_with(once) ? twice.substr(once.size()) : once;
}

std::vector<int32_t> Encoding::Ids() const {
  std::vector<int32_t> ids(tokens.size());
  std::ranges::transform(tokens, ids.begin(), &EncodedToken::id);
  return ids;
}

bool Tokenizer::IsSpecial(int32_t id) const {
  const AddedToken* added = steps_->added_tokens.Find(id);
  return added != nullptr && added->special;
}

int64_t Tokenizer::bytes() const { return steps_->model->bytes(); }

}  // namespace inlay::text
