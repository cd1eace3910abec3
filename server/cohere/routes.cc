#include <string>
#include <vector>

#include "server/base/text.h"
#include "server/cohere/api.h"
#include "server/text_api/body.h"
#include "server/text_api/text_call.h"

namespace inlay::cohere {
namespace {

std::string ErrorBody(const absl::Status& error, int /*status*/) {
  return absl::StrCat(R"({"message":)", JsonString(MessageForClient(error)),
                      "}");
}

// Each is a string, or an object that has one.
std::vector<std::string> ReadDocuments(const JsonValue& body) {
  const std::vector<JsonValue> fields = body["rank_fields"].Items();
  if (fields.size() > 1) body["rank_fields"].Expected("one field");
  const absl::string_view field = fields.empty() ? "text" : fields[0].String();
  if (!body["documents"].exists()) body["documents"].Expected("a list");
  std::vector<std::string> texts;
  for (const JsonValue& document : body["documents"].Items()) {
    texts.emplace_back(
        (document.is_object() ? document[field] : document).String());
    if (!body.status().ok()) break;
  }
  return texts;
}

// The two versions differ only in which of these members their clients send.
TextQuery ReadRerank(const JsonValue& body) {
  RankingForm form{
      .score_key = "relevance_score",
      .most = static_cast<size_t>(body["top_n"].Int(1, INT64_MAX, kMaxTexts))};
  if (body["return_documents"].Bool(false)) {
    form.text_key = R"("document":{"text":)";
    form.text_end = "}";
  }
  TextQuery query{.task = TextTask::kRerank,
                  .texts = {std::string(body["query"].String())},
                  .pairs = ReadDocuments(body),
                  .parameters = {{kRawScores, false}},
                  .write = [form](const TextResult& result, TextQuery& asked) {
                    ListReply reply = WriteRanking(form, result, asked);
                    reply.head = R"({"results":[)";
                    reply.tail = "]}";
                    return reply;
                  }};
  if (const JsonValue most = body["max_tokens_per_doc"]; most.exists())
    query.parameters.emplace_back(kMaxPairTokens, most.Int(1, INT32_MAX));
  query.TakeTruncation(body);
  return query;
}

constexpr Route kRoutes[] = {
    TextRoute("/v1/rerank", Query<ReadRerank>, ErrorBody),
    TextRoute("/v2/rerank", Query<ReadRerank>, ErrorBody),
};

}  // namespace

absl::Span<const Route> Routes() { return kRoutes; }

}  // namespace inlay::cohere
