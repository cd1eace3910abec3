// Builds the graph of a transformer encoder from named weights. Each
// architecture's file says how its own are named and joined.
#ifndef ENGINE_FORMATS_HUGGING_FACE_ENCODER_H_
#define ENGINE_FORMATS_HUGGING_FACE_ENCODER_H_

#include <cstdint>
#include <string>
#include <vector>

#include "engine/formats/hugging_face/layer_writer.h"

namespace inlay {

// The names and sizes of one of BERT's layers, which have their norms last.
struct BertLayer {
  // Within the layer's own name.
  const char* query;
  const char* key;
  const char* value;
  const char* attention_output;
  const char* attention_norm;
  const char* intermediate;
  const char* output;
  const char* output_norm;
};

// Its graph has the inputs and the output of an ONNX export: input_ids and
// attention_mask, perhaps token_type_ids; and last_hidden_state or logits.
class Encoder : public LayerWriter {
 public:
  // The keys of config.json that give these. The usual names of the first three
  // outrank an architecture's own, as in transformers.
  struct Keys {
    const char* hidden = "hidden_size";
    const char* heads = "num_attention_heads";
    const char* layers = "num_hidden_layers";
    const char* intermediate = "intermediate_size";
    const char* activation = "hidden_act";
  };

  Encoder(Graph& graph, const Safetensors& weights, const std::string& prefix,
          JsonValue config, const Keys& keys);

  const JsonValue& config() const { return config_; }
  int64_t hidden() const { return hidden_; }
  int64_t heads() const { return heads_; }
  int64_t layers() const { return layers_; }
  int64_t intermediate() const { return intermediate_; }
  ValueId ids() const { return ids_; }
  // Whether each token is a real one, as [batch, tokens].
  ValueId is_real() const { return is_real_; }

  // The rows of the table `name`, [batch, tokens, hidden].
  ValueId Embed(const std::string& name, ValueId indices);
  // Likewise by token_type_ids, which is an input only if the table has
  // several.
  ValueId EmbedTypes(const std::string& name);
  // RoBERTa's positions start after the padding's id, and skip any padding.
  ValueId PositionsAfterPadding(int64_t padding_id);

  ValueId Activate(ValueId x);
  using LayerWriter::Activate;

  // All the layers, which are called `stem` and a number. `bias`, if there is
  // one, is added to the scores of each, [batch, heads, tokens, tokens].
  ValueId BertLayers(const std::string& stem, const BertLayer& names,
                     double epsilon, ValueId x, ValueId bias = kNoValue);

 private:
  const JsonValue config_;
  const char* const activation_key_;
  const int64_t hidden_;
  const int64_t heads_;
  const int64_t layers_;
  const int64_t intermediate_;
  const ValueId ids_;
  const ValueId is_real_;
};

}  // namespace inlay

#endif  // ENGINE_FORMATS_HUGGING_FACE_ENCODER_H_
