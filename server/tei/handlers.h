// What TEI's routes do.
#ifndef SERVER_TEI_HANDLERS_H_
#define SERVER_TEI_HANDLERS_H_

#include <string>

#include "server/text_api/text_call.h"

namespace inlay::tei {

// Of a model that gives scores. Its config's label file outranks its folder.
inline const std::vector<std::string>& LabelsOf(const Model& model) {
  return model.InterfaceFor(model.classifies_images ? kImageInput : kTextInput)
      .signature.outputs.specs[0]
      .labels;
}

// Those that run a model.
TextQuery ReadEmbed(const JsonValue& body);
TextQuery ReadPredict(Service& service, const JsonValue& body,
                      const std::string& model);
TextQuery ReadRerank(const JsonValue& body);
TextQuery ReadSimilarity(const JsonValue& body);
// Whichever of those the body and the model call for.
TextQuery ReadAny(Service& service, const JsonValue& body,
                  const std::string& model);

// Either an image's file, or an object whose "inputs" has one in base64.
bool HoldsImageFile(Service& service, HttpRequest& request);
void ClassifyImageFile(Service& service, HttpRequest request, Respond respond);
TextQuery ReadEncodedImage(const JsonValue& body);

struct PredictionForm {
  bool is_batch = false;
  size_t most_labels = SIZE_MAX;
};
// For each row, its best labels with their scores.
ListReply WritePredictions(PredictionForm form, const TextResult& result);

// Takes huggingface_hub's "function_to_apply" from `parameters`.
void TakeFunction(const JsonValue& parameters, TextQuery& query);

// Those that need only its tokeniser.
void Tokenize(Service& service, HttpRequest request, Respond respond);
void Decode(Service& service, HttpRequest request, Respond respond);

}  // namespace inlay::tei

#endif  // SERVER_TEI_HANDLERS_H_
