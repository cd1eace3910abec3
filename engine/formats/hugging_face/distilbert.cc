// DistilBERT, of Sanh et al., 2019: BERT with no token types.
#include "engine/formats/hugging_face/architectures.h"

namespace inlay {
namespace {

constexpr char kDistilBertDefaults[] = R"({
    "activation": "gelu", "dim": 768, "hidden_dim": 3072,
    "max_position_embeddings": 512, "n_heads": 12, "n_layers": 6})";
constexpr double kDistilBertEpsilon = 1e-12;  // No config changes it.

constexpr BertLayer kDistilBertLayer = {.query = "attention.q_lin",
                                        .key = "attention.k_lin",
                                        .value = "attention.v_lin",
                                        .attention_output = "attention.out_lin",
                                        .attention_norm = "sa_layer_norm",
                                        .intermediate = "ffn.lin1",
                                        .output = "ffn.lin2",
                                        .output_norm = "output_layer_norm"};

ValueId EncodeDistilBert(Encoder& encoder) {
  ValueId x = encoder.Embed("embeddings.word_embeddings", encoder.ids());
  x = encoder.Add("Add", {x, encoder.Embed("embeddings.position_embeddings",
                                           encoder.Positions(encoder.ids()))});
  x = encoder.LayerNorm("embeddings.LayerNorm", x, encoder.hidden(),
                        kDistilBertEpsilon);
  return encoder.BertLayers("transformer.layer.", kDistilBertLayer,
                            kDistilBertEpsilon, x);
}

ValueId ClassifyDistilBert(Encoder& encoder, ValueId states, int64_t labels) {
  const int64_t hidden = encoder.hidden();
  const ValueId pooled = encoder.Linear(
      "pre_classifier", encoder.FirstToken(states), hidden, hidden);
  return encoder.Linear("classifier", encoder.Add("Relu", {pooled}), hidden,
                        labels);
}

}  // namespace

const Architecture kDistilBert = {.prefix = "distilbert.",
                                  .defaults = kDistilBertDefaults,
                                  .keys = {.hidden = "dim",
                                           .heads = "n_heads",
                                           .layers = "n_layers",
                                           .intermediate = "hidden_dim",
                                           .activation = "activation"},
                                  .encode = EncodeDistilBert,
                                  .classify = ClassifyDistilBert};

}  // namespace inlay
