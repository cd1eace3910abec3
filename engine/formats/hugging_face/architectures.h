// The architectures whose graphs are built from their safetensors. Each is one
// file in this folder, and one row of the table in architectures.cc.
#ifndef ENGINE_FORMATS_HUGGING_FACE_ARCHITECTURES_H_
#define ENGINE_FORMATS_HUGGING_FACE_ARCHITECTURES_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "engine/formats/hugging_face/encoder.h"
#include "engine/image/rows.h"

namespace inlay {

// What the graph of a language model is for. The first two take input_ids and
// attention_mask, as an encoder does.
enum class DecoderUse : uint8_t { kStates, kLogits, kGeneration };

struct Architecture {
  // Before the encoder's weights' names, in a model that has a head.
  const char* prefix;
  // A JSON object: what transformers takes for the keys that config.json leaves
  // out. It has those that are read, and are fields of its config's class.
  const char* defaults;
  Encoder::Keys keys;
  // Gives a vector for each token: [batch, tokens, hidden].
  ValueId (*encode)(Encoder& encoder);
  // From those to [batch, labels], as its ForSequenceClassification does.
  ValueId (*classify)(Encoder& encoder, ValueId states, int64_t labels);
  // How many of max_position_embeddings no token can have. Null if none.
  int64_t (*reserved_positions)(const JsonValue& config) = nullptr;

  // In place of all but the prefix, for a model of images: adds its input, and
  // gives [batch, labels], as its ForImageClassification does.
  ValueId (*classify_image)(LayerWriter& layers, const JsonValue& config,
                            int64_t labels) = nullptr;
  // Likewise for a language model: adds its inputs and its output.
  void (*decode)(LayerWriter& layers, const JsonValue& config,
                 DecoderUse use) = nullptr;
};

// By the model_type in config.json. Null if there is none.
const Architecture* ArchitectureOf(const JsonValue& config);

// Adds what it leaves out, if its model_type is built in.
void AddConfigDefaults(JsonDocument& config);

// Whether one of the classes that it names ends so.
bool HasHead(const JsonValue& config, absl::string_view head);
bool ClassifiesImages(const JsonValue& config);

// OK if it has one, and asks for nothing that the graph would lack.
absl::Status CheckBuildable(const JsonValue& config);

inline constexpr BertLayer kBertLayer = {
    .query = "attention.self.query",
    .key = "attention.self.key",
    .value = "attention.self.value",
    .attention_output = "attention.output.dense",
    .attention_norm = "attention.output.LayerNorm",
    .intermediate = "intermediate.dense",
    .output = "output.dense",
    .output_norm = "output.LayerNorm"};

// What others take from BERT and RoBERTa.
inline constexpr char kBertDefaults[] = R"({
    "hidden_act": "gelu", "hidden_size": 768, "intermediate_size": 3072,
    "layer_norm_eps": 1e-12, "max_position_embeddings": 512,
    "num_attention_heads": 12, "num_hidden_layers": 12})";
ValueId EncodeAsBert(Encoder& encoder, ValueId positions);
ValueId ClassifyAsRoberta(Encoder& encoder, ValueId states, int64_t labels);

extern const Architecture kBert;
extern const Architecture kDistilBert;
extern const Architecture kLlama;
extern const Architecture kModernBert;
extern const Architecture kMpNet;
extern const Architecture kResNet;
extern const Architecture kRoberta;
extern const Architecture kVit;

}  // namespace inlay

#endif  // ENGINE_FORMATS_HUGGING_FACE_ARCHITECTURES_H_
