// TEI's routes that need only a model's tokeniser. They run in the background,
// where the transfer budget admits only a few at once.
#include <memory>
#include <utility>
#include <vector>

#include "engine/tensor/status.h"
#include "server/tei/handlers.h"
#include "server/text_api/body.h"

namespace inlay::tei {
namespace {

using text::Tokenizer;
using TokenWork = absl::StatusOr<ListReply> (*)(const TextModel& model,
                                                const JsonValue& body);

// What either takes for each byte of its body, at the most.
constexpr int64_t kWorkPerByte = 100;

void WithTokenizer(TokenWork work, Service& service, HttpRequest http,
                   Respond respond) {
  // The text of one request is limited as one text is.
  const int64_t work_bytes =
      std::min<int64_t>(http.body.size(), Tokenizer::kMaxTextBytes) *
      kWorkPerByte;
  auto request = std::make_unique<HttpRequest>(std::move(http));
  HttpRequest& kept = *request;
  ParseBody(service, kept, work_bytes,
            [work, &service, request = std::move(request),
             awaited = service.Await(), respond = std::move(respond)](
                const absl::StatusOr<JsonDocument>& body) mutable {
              const auto answer = [&]() -> absl::StatusOr<HttpReply> {
                if (awaited.empty())
                  return absl::UnavailableError("the server is stopping");
                INLAY_RETURN_IF_ERROR(body.status());
                INLAY_ASSIGN_OR_RETURN(
                    const ModelHandle model,
                    ChooseModel(service, NamedModel(*request, body->root()),
                                TextTask::kTokenize));
                RequestRecord& record = *request->record;
                record.Identify(model->name, model->version, "");
                const Span::Clock::time_point start = Span::Clock::now();
                INLAY_ASSIGN_OR_RETURN(ListReply list,
                                       work(*model->text, body->root()));
                if (Span* span = record.span())
                  span->AddPhase("tokenize", start, Span::Clock::now());
                INLAY_RETURN_IF_ERROR(body->status());
                request->body.Clear();
                TransferBudget::Lease lease(request->client,
                                            TransferBudget::Use::kReply);
                if (!lease.TryResize(list.held_bytes))
                  return service.RefuseForRoom();
                list.held_bytes = 0;
                return WriteList(std::move(list), {.permit = std::move(awaited),
                                                   .lease = std::move(lease)});
              };
              absl::StatusOr<HttpReply> reply = answer();
              request->body.Clear();
              respond(std::move(reply));
            });
}

absl::Status CheckTotal(size_t items, size_t bytes) {
  INLAY_RETURN_IF_ERROR(CheckTextLimits(static_cast<int64_t>(items), 0));
  if (bytes <= Tokenizer::kMaxTextBytes) return absl::OkStatus();
  return Invalid("the texts are over this route's limit of ",
                 Tokenizer::kMaxTextBytes, " bytes in all");
}

// Writes a token at a time, since one text's may take 60 times its bytes.
class TokenWriter {
 public:
  explicit TokenWriter(Tokenizer tokenizer)
      : tokenizer_(std::move(tokenizer)) {}

  void Add(std::string text, std::vector<text::EncodedToken> tokens) {
    reply_.count += std::max<size_t>(tokens.size(), 1);
    reply_.held_bytes += static_cast<int64_t>(
        text.size() + tokens.capacity() * sizeof(text::EncodedToken));
    texts_.emplace_back(std::move(text), std::move(tokens));
  }

  ListReply Finish() && {
    ListReply reply = reply_;
    reply.append = std::move(*this);
    return reply;
  }

  void operator()(size_t /*item*/, std::string& json) {
    const auto& [text, tokens] = texts_[text_];
    if (token_ == 0) json += '[';
    if (!tokens.empty()) Append(text, tokens[token_], json);
    if (++token_ < tokens.size()) return;
    json += ']';
    ++text_;
    token_ = 0;
  }

 private:
  void Append(absl::string_view text, const text::EncodedToken& token,
              std::string& json) const {
    absl::StrAppend(&json, R"({"id":)", token.id, R"(,"text":)");
    if (token.from_template) {
      absl::StrAppend(&json, JsonString(tokenizer_.TextOf(token.id)),
                      R"(,"special":true,"start":null,"stop":null})");
    } else {
      absl::StrAppend(
          &json, JsonString(text.substr(token.begin, token.end - token.begin)),
          R"(,"special":false,"start":)", token.begin, R"(,"stop":)", token.end,
          "}");
    }
  }

  Tokenizer tokenizer_;
  std::vector<std::pair<std::string, std::vector<text::EncodedToken>>> texts_;
  ListReply reply_;
  size_t text_ = 0;  // The next to write.
  size_t token_ = 0;
};

absl::StatusOr<ListReply> TokensOf(const TextModel& model,
                                   const JsonValue& body) {
  const Tokenizer& tokenizer = model.tokenizer.value();
  const std::vector<std::string> texts = ReadTexts(body["inputs"]);
  const bool adds_special_tokens = body["add_special_tokens"].Bool(true);
  std::optional<std::string> prompt_name;
  if (body[kPromptName].exists())
    prompt_name.emplace(body[kPromptName].String());
  INLAY_RETURN_IF_ERROR(body.status());
  INLAY_ASSIGN_OR_RETURN(const std::string prompt, model.Prompt(prompt_name));
  size_t bytes = 0;
  for (const std::string& text : texts) bytes += prompt.size() + text.size();
  INLAY_RETURN_IF_ERROR(CheckTotal(texts.size(), bytes));
  TokenWriter writer(tokenizer);
  for (const std::string& text : texts) {
    INLAY_ASSIGN_OR_RETURN(
        text::Encoding encoding,
        tokenizer.Encode(prompt + text, {},
                         {.adds_special_tokens = adds_special_tokens}));
    writer.Add(prompt + text, std::move(encoding.tokens));
  }
  return std::move(writer).Finish();
}

absl::StatusOr<ListReply> TextsOf(const TextModel& model,
                                  const JsonValue& body) {
  const bool skips_special_tokens = body["skip_special_tokens"].Bool(true);
  const JsonValue given = body["ids"];
  if (!given.exists()) given.Expected("a list of ids, or a list of those");
  std::vector<JsonValue> lists = given.Items();
  if (lists.empty() || !lists[0].is_list()) lists = {given};
  std::vector<std::string> texts;
  size_t bytes = 0;
  for (const JsonValue& list : lists) {
    std::vector<int32_t> ids;
    for (const JsonValue& id : list.Items())
      ids.push_back(static_cast<int32_t>(id.Int(0, INT32_MAX)));
    INLAY_RETURN_IF_ERROR(body.status());
    INLAY_ASSIGN_OR_RETURN(std::string text, model.tokenizer.value().Decode(
                                                 ids, skips_special_tokens));
    INLAY_RETURN_IF_ERROR(CheckTotal(lists.size(), bytes += text.size()));
    texts.push_back(std::move(text));
  }
  ListReply reply{.count = texts.size(),
                  .held_bytes = static_cast<int64_t>(bytes)};
  reply.append = [texts = std::move(texts)](size_t index, std::string& json) {
    json += JsonString(texts[index]);
  };
  return reply;
}

}  // namespace

void Tokenize(Service& service, HttpRequest request, Respond respond) {
  WithTokenizer(TokensOf, service, std::move(request), std::move(respond));
}

void Decode(Service& service, HttpRequest request, Respond respond) {
  WithTokenizer(TextsOf, service, std::move(request), std::move(respond));
}

}  // namespace inlay::tei
