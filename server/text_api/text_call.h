// What the text APIs share: each reads its own JSON into a TextQuery, and
// writes its own from a TextResult. Between the two it is an ordinary
// inference.
#ifndef SERVER_TEXT_API_TEXT_CALL_H_
#define SERVER_TEXT_API_TEXT_CALL_H_

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "engine/json/json.h"
#include "server/http/message.h"
#include "server/model/text_model.h"
#include "server/text_api/choose_model.h"
#include "server/text_api/list_reply.h"

namespace inlay {

// Of a matrix of floats.
inline absl::Span<const float> RowOf(const Tensor& matrix, size_t index) {
  const size_t width = matrix.shape()[1];
  return matrix.values<float>().subspan(index * width, width);
}

struct TextResult {
  size_t rows() const { return values.shape()[0]; }

  const Model& model;  // It lasts only for the call of `write`.
  Tensor values;       // A row for each text.
  int64_t tokens = 0;
};

struct TextQuery {
  // These copy a member of `body` to the parameter of the same name, if it is
  // there.
  void TakeFlag(const JsonValue& body, const char* name);
  void TakeCount(const JsonValue& body, const char* name);
  void TakeName(const JsonValue& body, const char* name);
  void TakeTruncation(const JsonValue& body) {
    TakeFlag(body, kTruncate);
    TakeName(body, kTruncationDirection);
  }

  TextTask task;
  // With pairs, a single one goes with them all.
  std::vector<std::string> texts;
  std::vector<std::string> pairs;
  ModelParameters parameters;
  // It may take the query's texts.
  std::function<ListReply(const TextResult& result, TextQuery& query)> write;
};

// An error is left in the document. `model` is the name that the request gives.
using ReadQuery = TextQuery (*)(Service& service, const JsonValue& body,
                                const std::string& model);

// The path's NAME, or else the body's or the query string's "model"; or empty.
std::string NamedModel(const HttpRequest& request, const JsonValue& body);

void AnswerQuery(ReadQuery read, Service& service, HttpRequest request,
                 Respond respond);

// For a request whose body is no JSON. `read` is what came of reading it.
void AnswerQuery(TextQuery query, const absl::Status& read, Service& service,
                 HttpRequest request, Respond respond);

// The handler for a route whose query `kRead` reads.
template <TextQuery (*kRead)(const JsonValue& body)>
void Query(Service& service, HttpRequest request, Respond respond) {
  AnswerQuery([](Service&, const JsonValue& body,
                 const std::string&) { return kRead(body); },
              service, std::move(request), std::move(respond));
}

// The `most` best of a reranking, each {"index": N, `score_key`: S}. If there
// is a `text_key`, the pair's text comes after that, and then `text_end`.
struct RankingForm {
  const char* score_key;
  const char* text_key = nullptr;
  const char* text_end = "";
  size_t most = SIZE_MAX;
};
ListReply WriteRanking(const RankingForm& form, const TextResult& result,
                       TextQuery& query);

}  // namespace inlay

#endif  // SERVER_TEXT_API_TEXT_CALL_H_
