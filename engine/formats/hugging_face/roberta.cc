// RoBERTa, of Liu et al., 2019, and XLM-RoBERTa: BERT with other positions and
// another head.
#include "engine/formats/hugging_face/architectures.h"

namespace inlay {
namespace {

int64_t RobertaPaddingId(const JsonValue& config) {
  return config["pad_token_id"].Int(0, INT32_MAX);
}

ValueId EncodeRoberta(Encoder& encoder) {
  return EncodeAsBert(encoder, encoder.PositionsAfterPadding(
                                   RobertaPaddingId(encoder.config())));
}

}  // namespace

ValueId ClassifyAsRoberta(Encoder& encoder, ValueId states, int64_t labels) {
  const int64_t hidden = encoder.hidden();
  const ValueId pooled = encoder.Linear(
      "classifier.dense", encoder.FirstToken(states), hidden, hidden);
  return encoder.Linear("classifier.out_proj", encoder.Add("Tanh", {pooled}),
                        hidden, labels);
}

const Architecture kRoberta = {
    .prefix = "roberta.",
    .defaults = kBertDefaults,
    .encode = EncodeRoberta,
    .classify = ClassifyAsRoberta,
    .reserved_positions = [](const JsonValue& config) {
      return RobertaPaddingId(config) + 1;
    }};

}  // namespace inlay
