#include "engine/text/post_processor.h"

#include <algorithm>

#include "engine/text/parts.h"

namespace inlay::text {
namespace {

using Slot = PostProcessor::Slot;

TokenId ReadId(const JsonValue& id) {
  return static_cast<TokenId>(id.Int(0, kMaxTokenId));
}

TokenId IdOfPair(const JsonValue& token_and_id) {
  const std::vector<JsonValue> items = token_and_id.Items();
  if (items.size() == 2) return ReadId(items[1]);
  token_and_id.Expected("a token and its id");
  return 0;
}

PostProcessor::Template ReadTemplate(const JsonValue& items, int texts,
                                     const JsonValue& special_tokens) {
  constexpr size_t kMaxSlots = 256;  // Published files have under ten.
  PostProcessor::Template slots;
  for (const JsonValue& item : items.Items()) {
    const bool is_text = item["Sequence"].exists();
    const JsonValue fields = item[is_text ? "Sequence" : "SpecialToken"];
    const int32_t type = ReadId(fields["type_id"]);
    const absl::string_view name = fields["id"].String();
    if (is_text) {
      slots.push_back({.second = name == "B", .type = type});
    } else {
      const JsonValue ids = special_tokens[name]["ids"];
      if (!ids.exists()) ids.Expected("a list");
      for (const JsonValue& id : ids.Items())
        slots.push_back({.special = ReadId(id), .type = type});
    }
    if (slots.size() <= kMaxSlots) continue;
    items.Fail(Invalid("it has over ", kMaxSlots, " tokens"));
    break;
  }
  const auto uses = [&](bool second) {
    return std::ranges::count_if(slots, [&](const Slot& slot) {
      return !slot.special && slot.second == second;
    });
  };
  if (uses(false) != 1 || uses(true) != texts - 1)
    items.Fail(Unsupported("it must have each text once"));
  return slots;
}

}  // namespace

PostProcessor PostProcessor::ForBert(TokenId first, TokenId separator) {
  return {.single = {{first}, {}, {separator}},
          .pair = {{first},
                   {},
                   {separator},
                   {.second = true, .type = 1},
                   {.special = separator, .type = 1}}};
}

PostProcessor PostProcessor::Read(const JsonValue& step) {
  PostProcessor result;
  int templates = 0;
  for (const JsonValue& part : PartsOf(step, "processors")) {
    const absl::string_view type = part["type"].String();
    if (type == "TemplateProcessing") {
      result.single = ReadTemplate(part["single"], 1, part["special_tokens"]);
      result.pair = ReadTemplate(part["pair"], 2, part["special_tokens"]);
    } else if (type == "BertProcessing") {
      result = ForBert(IdOfPair(part["cls"]), IdOfPair(part["sep"]));
    } else if (type == "RobertaProcessing") {
      const Slot first = {IdOfPair(part["cls"])};
      const Slot separator = {IdOfPair(part["sep"])};
      result.single = {first, {}, separator};
      result.pair = {first,    {}, separator, separator, {.second = true},
                     separator};
    } else if (type != "ByteLevel") {
      RefusePart(part);
    }
    if (type == "ByteLevel" || type == "RobertaProcessing") {
      result.trims_origins = part["trim_offsets"].Bool(true);
      result.has_prefix_space = part["add_prefix_space"].Bool(true);
    }
    if (type != "ByteLevel" && ++templates > 1)
      part.Fail(Unsupported("a second template is not supported"));
  }
  return result;
}

}  // namespace inlay::text
