// What the APIs that generate text share. Each reads its own JSON into a
// GenerateQuery, and writes its own from what is generated.
#ifndef SERVER_TEXT_API_GENERATE_CALL_H_
#define SERVER_TEXT_API_GENERATE_CALL_H_

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "engine/json/json.h"
#include "server/http/route.h"
#include "server/model/generation.h"
#include "server/text_api/body.h"

namespace inlay {

// The whole of a reply, or what is new of one that is streamed.
struct Generated {
  struct Candidate {
    absl::string_view bytes;
    float logprob;
  };
  struct Choice {
    absl::string_view text;
    absl::string_view finish_reason;  // Empty unless it has just ended.
    // If they were asked for: each token, and then the best ones.
    std::vector<std::vector<Candidate>> tokens;
  };

  const Model& model;
  std::vector<Choice> choices;
  std::optional<Usage> usage;  // Only in the last.
};

struct GenerateQuery {
  // Copies a member of the body to the parameter or the input of that name,
  // which the model then checks. An error is left in the document.
  void Take(absl::string_view name, const JsonValue& value);
  // As a tensor with that many columns, or a vector if there are none.
  void AddStrings(const char* input,
                  const std::vector<absl::string_view>& strings,
                  int64_t columns = 0);

  std::vector<NamedTensor> inputs;
  ModelParameters parameters;
  bool streams = false;
  // Gives the JSON of a whole reply; or if it streams, some events.
  std::function<std::string(const Generated&)> write;
};

// An error is left in the document.
using ReadGenerateQuery = GenerateQuery (*)(const JsonValue& body);

// `errors` makes the last event of a stream that fails after it has begun.
void AnswerGenerateQuery(ReadGenerateQuery read, ErrorFormat errors,
                         Service& service, HttpRequest request,
                         Respond respond);

// A route whose query `kRead` reads.
template <ReadGenerateQuery kRead, ErrorFormat kErrors>
constexpr Route GenerateRoute(absl::string_view pattern) {
  return TextRoute(
      pattern,
      [](Service& service, HttpRequest request, Respond respond) {
        AnswerGenerateQuery(kRead, kErrors, service, std::move(request),
                            std::move(respond));
      },
      kErrors);
}

}  // namespace inlay

#endif  // SERVER_TEXT_API_GENERATE_CALL_H_
