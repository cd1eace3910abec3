// What TEI's routes do.
#ifndef SERVER_TEI_HANDLERS_H_
#define SERVER_TEI_HANDLERS_H_

#include <string>

#include "server/text_api/text_call.h"

namespace inlay::tei {

// Of a model that scores text. Its config's label file outranks its folder.
inline const std::vector<std::string>& LabelsOf(const Model& model) {
  return model.InterfaceFor(kTextInput).signature.outputs.specs[0].labels;
}

// Those that run a model.
TextQuery ReadEmbed(const JsonValue& body);
TextQuery ReadPredict(const JsonValue& body);
TextQuery ReadRerank(const JsonValue& body);
TextQuery ReadSimilarity(const JsonValue& body);
// Whichever of those the body and the model call for.
TextQuery ReadAny(Service& service, const JsonValue& body,
                  const std::string& model);

// Those that need only its tokeniser.
void Tokenize(Service& service, HttpRequest request, Respond respond);
void Decode(Service& service, HttpRequest request, Respond respond);

}  // namespace inlay::tei

#endif  // SERVER_TEI_HANDLERS_H_
