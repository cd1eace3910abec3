// Builds a tokeniser from tokenizer.json, or from vocab.txt.
#include <map>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "engine/text/parts.h"
#include "engine/text/steps.h"

namespace inlay::text {
namespace {

ModelOrError ReadModel(const JsonValue& model) {
  // Older files have no type.
  const absl::string_view type = model["type"].String(
      model["merges"].exists()                     ? "BPE"
      : model["vocab"].is_list()                   ? "Unigram"
      : model["max_input_chars_per_word"].exists() ? "WordPiece"
                                                   : "WordLevel");
  if (!model.exists()) return Invalid("it is missing");
  if (type == "WordPiece") return ReadWordPiece(model);
  if (type == "BPE") return ReadBpe(model);
  if (type == "Unigram") return ReadUnigram(model);
  return Unsupported("the type ", Quote(type), " is not supported");
}

absl::StatusOr<Vocabulary> ReadWordList(absl::string_view lines) {
  if (const std::optional<size_t> offset = FindInvalidUtf8(lines))
    return Invalid("it is not UTF-8, at byte ", *offset);
  absl::ConsumePrefix(&lines, "\xEF\xBB\xBF");
  while (absl::ConsumeSuffix(&lines, "\n") ||
         absl::ConsumeSuffix(&lines, "\r")) {
  }
  std::vector<Trie::Entry> tokens;
  for (const absl::string_view line : absl::StrSplit(lines, '\n')) {
    tokens.push_back(
        {absl::StripSuffix(line, "\r"), static_cast<TokenId>(tokens.size())});
    if (tokens.size() > kMaxTokenId) break;
  }
  return Vocabulary::Of(std::move(tokens));
}

// tokenizer_config.json gives one as a string, or as an object.
AddedToken SpecialToken(const JsonValue& token, absl::string_view usual = "") {
  if (!token.is_object())
    return {.content = std::string(token.String(usual)), .special = true};
  AddedToken added = AddedToken::Read(token);
  added.special = true;
  return added;
}

// Those that transformers' own files add, in order of their ids.
std::vector<AddedToken> LaterTokens(const JsonValue& config,
                                    const JsonValue& added_ids) {
  std::map<int64_t, AddedToken> by_id;
  for (const auto& [content, id] : added_ids.Members()) {
    by_id[id.Int(0, kMaxTokenId)] = {.content = std::string(content),
                                     .normalized = true};
  }
  for (const auto& [digits, token] : config["added_tokens_decoder"].Members()) {
    int64_t id = 0;
    if (!absl::SimpleAtoi(digits, &id)) token.Fail(Invalid("it is not an id"));
    by_id[id] = AddedToken::Read(token);
  }
  std::vector<AddedToken> tokens;
  for (auto& [id, token] : by_id) tokens.push_back(std::move(token));
  for (const char* key :
       {"additional_special_tokens", "extra_special_tokens"}) {
    if (!config[key].is_list()) continue;
    for (const JsonValue& token : config[key].Items())
      tokens.push_back(SpecialToken(token));
  }
  return tokens;
}

}  // namespace

absl::StatusOr<Tokenizer> Tokenizer::FromJson(const JsonValue& file,
                                              const JsonValue& config,
                                              bool lowers_case) {
  auto steps = std::make_shared<Steps>(
      Steps{.normalizer = Normalizer::Read(file["normalizer"], config),
            .pre_tokenizer = PreTokenizer::Read(file["pre_tokenizer"], config),
            .post_processor = PostProcessor::Read(file["post_processor"]),
            .decoder = Decoder::Read(file["decoder"])});
  if (lowers_case) steps->normalizer.LowercaseFirst();
  ModelOrError model = ReadModel(file["model"]);
  file["model"].Fail(model.status());
  std::vector<AddedToken> tokens;
  for (const JsonValue& token : file["added_tokens"].Items())
    tokens.push_back(AddedToken::Read(token));
  absl::flat_hash_set<std::string> known;
  for (const AddedToken& token : tokens) known.insert(token.content);
  for (AddedToken& token : LaterTokens(config, JsonDocument().root())) {
    if (known.insert(token.content).second) tokens.push_back(std::move(token));
  }
  const bool splits_special = config["split_special_tokens"].Bool(false);
  INLAY_RETURN_IF_ERROR(file.status());
  INLAY_RETURN_IF_ERROR(config.status());
  steps->model = *std::move(model);
  auto added = AddedTokens::Of(std::move(tokens), steps->model->vocabulary(),
                               steps->normalizer, splits_special);
  file["added_tokens"].Fail(added.status());
  INLAY_RETURN_IF_ERROR(file.status());
  steps->added_tokens = *std::move(added);
  return Tokenizer(std::move(steps));
}

absl::StatusOr<Tokenizer> Tokenizer::FromWordList(absl::string_view lines,
                                                  const JsonValue& config,
                                                  const JsonValue& added_ids,
                                                  bool lowers_case) {
  if (!config["do_basic_tokenize"].Bool(true))
    config["do_basic_tokenize"].Fail(Unsupported("false is not supported"));
  const AddedToken unknown = SpecialToken(config["unk_token"], "[UNK]");
  const AddedToken first = SpecialToken(config["cls_token"], "[CLS]");
  const AddedToken separator = SpecialToken(config["sep_token"], "[SEP]");
  std::vector<AddedToken> tokens = LaterTokens(config, added_ids);
  tokens.insert(tokens.end(),
                {unknown, separator, SpecialToken(config["pad_token"], "[PAD]"),
                 first, SpecialToken(config["mask_token"], "[MASK]")});
  auto steps =
      std::make_shared<Steps>(Steps{.normalizer = Normalizer::ForBert(config),
                                    .pre_tokenizer = PreTokenizer::ForBert(),
                                    .decoder = Decoder::ForBert()});
  if (lowers_case) steps->normalizer.LowercaseFirst();
  const bool splits_special = config["split_special_tokens"].Bool(false);
  INLAY_RETURN_IF_ERROR(config.status());
  INLAY_RETURN_IF_ERROR(added_ids.status());

  const auto with_words = [&]() -> absl::Status {
    INLAY_ASSIGN_OR_RETURN(Vocabulary words, ReadWordList(lines));
    INLAY_ASSIGN_OR_RETURN(const TokenId first_id,
                           words.Require(first.content));
    INLAY_ASSIGN_OR_RETURN(const TokenId separator_id,
                           words.Require(separator.content));
    steps->post_processor = PostProcessor::ForBert(first_id, separator_id);
    INLAY_ASSIGN_OR_RETURN(steps->added_tokens,
                           AddedTokens::Of(std::move(tokens), words,
                                           steps->normalizer, splits_special));
    INLAY_ASSIGN_OR_RETURN(steps->model,
                           MakeWordPiece(std::move(words), unknown.content));
    return absl::OkStatus();
  };
  if (const absl::Status status = with_words(); !status.ok())
    return Annotate(status, "vocab.txt");
  return Tokenizer(std::move(steps));
}

}  // namespace inlay::text
