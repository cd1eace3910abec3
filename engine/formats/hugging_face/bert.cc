// BERT: Devlin et al., 2018.
#include "engine/formats/hugging_face/architectures.h"

namespace inlay {
namespace {

ValueId EncodeBert(Encoder& encoder) {
  return EncodeAsBert(encoder, encoder.Positions(encoder.ids()));
}

ValueId ClassifyBert(Encoder& encoder, ValueId states, int64_t labels) {
  const int64_t hidden = encoder.hidden();
  const ValueId pooled = encoder.Linear(
      "pooler.dense", encoder.FirstToken(states), hidden, hidden);
  return encoder.Linear("classifier", encoder.Add("Tanh", {pooled}), hidden,
                        labels);
}

}  // namespace

ValueId EncodeAsBert(Encoder& encoder, ValueId positions) {
  const double epsilon = encoder.config()["layer_norm_eps"].Number();
  ValueId x = encoder.Embed("embeddings.word_embeddings", encoder.ids());
  x = encoder.Add("Add",
                  {x, encoder.EmbedTypes("embeddings.token_type_embeddings")});
  x = encoder.Add(
      "Add", {x, encoder.Embed("embeddings.position_embeddings", positions)});
  x = encoder.LayerNorm("embeddings.LayerNorm", x, encoder.hidden(), epsilon);
  return encoder.BertLayers("encoder.layer.", kBertLayer, epsilon, x);
}

const Architecture kBert = {.prefix = "bert.",
                            .defaults = kBertDefaults,
                            .encode = EncodeBert,
                            .classify = ClassifyBert};

}  // namespace inlay
