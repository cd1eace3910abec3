// TEI's routes that run a model.
#include <algorithm>
#include <numeric>
#include <utility>

#include "engine/tensor/status.h"
#include "server/tei/handlers.h"
#include "server/text_api/body.h"

namespace inlay::tei {
namespace {

ListReply WriteVectors(const TextResult& result, TextQuery& /*query*/) {
  return {.count = result.rows(),
          .append = [values = result.values](size_t index, std::string& text) {
            AppendNumbers(RowOf(values, index), text);
          }};
}

// Of each text but the last, with the last.
ListReply WriteCosines(const TextResult& result, TextQuery& /*query*/) {
  return {.count = result.rows() - 1,
          .append = [values = result.values](size_t index, std::string& text) {
            const absl::Span<const float> source =
                RowOf(values, values.shape()[0] - 1);
            AppendNumber(static_cast<float>(std::inner_product(
                             source.begin(), source.end(),
                             RowOf(values, index).begin(), 0.0)),
                         text);
          }};
}

// A text, or a list of one or of a pair.
void AddSequence(const JsonValue& sequence, TextQuery& query) {
  const std::vector<JsonValue> texts =
      sequence.is_list() ? sequence.Items() : std::vector{sequence};
  if (texts.empty() || texts.size() > 2) {
    return sequence.Expected(
        "a text, a pair, or a batch of lists such as [[\"one\"], [\"two\"]]");
  }
  query.texts.emplace_back(texts[0].String());
  if (texts.size() == 2) query.pairs.emplace_back(texts[1].String());
}

TextQuery ReadSequences(const JsonValue& body, PredictionForm form) {
  const JsonValue inputs = body["inputs"];
  TextQuery query{.task = TextTask::kClassify};
  const bool is_nested =
      inputs.is_list() &&
      std::ranges::any_of(inputs.Items(), &JsonValue::is_list);
  for (const JsonValue& sequence :
       is_nested ? inputs.Items() : std::vector{inputs})
    AddSequence(sequence, query);
  if (!query.pairs.empty() && query.pairs.size() != query.texts.size())
    inputs.Fail(Invalid("send texts and pairs in separate requests"));
  form.is_batch |= is_nested;
  query.write = [form](const TextResult& result, TextQuery&) {
    return WritePredictions(form, result);
  };
  query.TakeTruncation(body);
  return query;
}

// As huggingface_hub sends it, and reads the reply: as a batch.
TextQuery ReadHubClassification(const JsonValue& body) {
  const JsonValue parameters = body["parameters"];
  TextQuery query = ReadSequences(
      body, {.is_batch = true,
             .most_labels = static_cast<size_t>(
                 parameters["top_k"].Int(1, INT64_MAX, INT64_MAX))});
  TakeFunction(parameters, query);
  return query;
}

// TEI has them in the body itself on some routes, and huggingface_hub in
// "parameters".
void TakeEmbedding(const JsonValue& body, TextQuery& query) {
  for (const JsonValue& place : {body, body["parameters"]}) {
    query.TakeCount(place, kDimensions);
    query.TakeName(place, kPromptName);
    query.TakeTruncation(place);
  }
}

// Whether a string in "inputs" can only be an image.
bool TakesOnlyImages(Service& service, const std::string& model) {
  const auto fits = [&](TextTask task) {
    return ChooseModel(service, model, task).ok();
  };
  return fits(TextTask::kClassifyImage) && !fits(TextTask::kClassify);
}

}  // namespace

ListReply WritePredictions(PredictionForm form, const TextResult& result) {
  // An alias would keep the model's memory for as long as a client is slow.
  std::vector<std::string> labels = LabelsOf(result.model);
  ListReply reply{.head = form.is_batch ? "[" : "",
                  .count = result.rows(),
                  .tail = form.is_batch ? "]" : ""};
  for (const std::string& label : labels)
    reply.held_bytes += static_cast<int64_t>(sizeof(label) + label.size());
  reply.append = [form, values = result.values, labels = std::move(labels)](
                     size_t index, std::string& text) {
    const absl::Span<const float> scores = RowOf(values, index);
    const std::vector<size_t> order = Ranking(scores);
    for (size_t i = 0; i < std::min(order.size(), form.most_labels); ++i) {
      text += i == 0 ? R"([{"score":)" : R"(,{"score":)";
      AppendNumber(scores[order[i]], text);
      absl::StrAppend(&text, R"(,"label":)", JsonString(labels[order[i]]), "}");
    }
    text += ']';
  };
  return reply;
}

void TakeFunction(const JsonValue& parameters, TextQuery& query) {
  const JsonValue function = parameters["function_to_apply"];
  if (function.String("none") != "none")
    function.Expected("\"none\", or nothing for the model's own");
  if (function.exists()) query.parameters.emplace_back(kRawScores, true);
}

TextQuery ReadEmbed(const JsonValue& body) {
  TextQuery query{.task = TextTask::kEmbed,
                  .texts = ReadTexts(body["inputs"]),
                  .parameters = {{kNormalize, body[kNormalize].Bool(true)}},
                  .write = WriteVectors};
  TakeEmbedding(body, query);
  return query;
}

TextQuery ReadPredict(Service& service, const JsonValue& body,
                      const std::string& model) {
  if (TakesOnlyImages(service, model)) return ReadEncodedImage(body);
  TextQuery query = ReadSequences(body, {});
  query.TakeFlag(body, kRawScores);
  return query;
}

TextQuery ReadRerank(const JsonValue& body) {
  const RankingForm form{
      .score_key = "score",
      .text_key = body["return_text"].Bool(false) ? R"("text":)" : nullptr};
  TextQuery query{.task = TextTask::kRerank,
                  .texts = {std::string(body["query"].String())},
                  .pairs = ReadTexts(body["texts"]),
                  .parameters = {{kRawScores, body[kRawScores].Bool(false)}},
                  .write = [form](const TextResult& result, TextQuery& asked) {
                    return WriteRanking(form, result, asked);
                  }};
  query.TakeTruncation(body);
  return query;
}

TextQuery ReadSimilarity(const JsonValue& body) {
  TextQuery query{.task = TextTask::kEmbed,
                  .texts = ReadTexts(body["inputs"]["sentences"]),
                  .parameters = {{kNormalize, true}},
                  .write = WriteCosines};
  query.texts.emplace_back(body["inputs"]["source_sentence"].String());
  TakeEmbedding(body, query);
  return query;
}

TextQuery ReadAny(Service& service, const JsonValue& body,
                  const std::string& model) {
  if (body["query"].exists()) return ReadRerank(body);
  if (body["inputs"].is_object()) return ReadSimilarity(body);
  const auto fits = [&](TextTask task) {
    return ChooseModel(service, model, task).ok();
  };
  const bool embeds = fits(TextTask::kEmbed);
  if (!embeds && TakesOnlyImages(service, model)) return ReadEncodedImage(body);
  if (!fits(TextTask::kClassify)) return ReadEmbed(body);
  if (embeds) {
    body.Fail(
        Invalid("one model embeds and another scores; use /embed or "
                "/predict, or name one as /models/NAME"));
  }
  return body["parameters"].exists() ? ReadHubClassification(body)
                                     : ReadPredict(service, body, model);
}

}  // namespace inlay::tei
