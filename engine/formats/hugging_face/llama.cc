// Llama's family. Mistral adds a window, Qwen 2 biases, and Qwen 3 norms of
// each head's queries and keys.
#include <cmath>

#include "engine/formats/hugging_face/architectures.h"
#include "engine/formats/hugging_face/folder_options.h"
#include "engine/formats/hugging_face/generation_settings.h"
#include "engine/formats/hugging_face/llama_config.h"
#include "engine/formats/hugging_face/rotation.h"
#include "engine/graph/decoder_nodes.h"

namespace inlay {
namespace {

class LlamaWriter {
 public:
  LlamaWriter(LayerWriter& layers, const JsonValue& config, DecoderUse use)
      : layers_(layers), config_(config), use_(use) {
    if (heads_ % kv_.heads != 0)
      config["num_key_value_heads"].Expected(
          absl::StrCat("a divisor of ", heads_));
  }

  void Write() {
    const ValueId ids = layers_.AddTokenInput(kTokenIdsInput);
    ValueId positions = kNoValue;
    if (use_ == DecoderUse::kGeneration) {
      positions = layers_.AddTokenInput(kPositionsInput);
    } else {
      positions = layers_.Add("Unsqueeze", {layers_.Positions(ids), List({0})});
      mask_ = layers_.Add(
          "Unsqueeze",
          {layers_.Add("Greater", {layers_.AddTokenInput("attention_mask"),
                                   layers_.parts().Scalar(0)}),
           List({1, 2})});
    }
    SetAngles(positions);
    // Of all the weights, these two lose most by rounding.
    const Attributes precise = {{"least_bits", int64_t{8}}};
    const int64_t vocabulary = config_["vocab_size"].Int(1, INT32_MAX);
    const ValueId table =
        layers_.Stacked({{"embed_tokens", vocabulary}}, hidden_);
    ValueId x = layers_.Add(kEmbeddingLayer, {table, ids}, precise);
    for (int64_t layer = 0; layer < kv_.layers; ++layer) {
      const std::string stem = absl::StrCat("layers.", layer, ".");
      x = layers_.Add("Add",
                      {Attend(stem + "self_attn.", layer,
                              Norm(stem + "input_layernorm", x, hidden_)),
                       x});
      x = layers_.Add(
          "Add",
          {FeedForward(stem + "mlp.",
                       Norm(stem + "post_attention_layernorm", x, hidden_)),
           x});
    }
    x = Norm("norm", x, hidden_);
    if (use_ == DecoderUse::kStates)
      return AddOutput("last_hidden_state", x, hidden_);
    const ValueId head =
        config_["tie_word_embeddings"].Bool()
            ? table
            : layers_.Stacked({{"lm_head", vocabulary}}, hidden_);
    AddOutput(kLogitsOutput, layers_.Add(kLinearLayer, {x, head}, precise),
              vocabulary);
  }

 private:
  ValueId List(IntSpan numbers) { return layers_.parts().List(numbers); }

  void AddOutput(const char* name, ValueId value, int64_t width) {
    layers_.parts().graph().outputs.push_back(
        {{name, DataType::kFloat32,
          std::vector<Dim>{{.name = "batch"}, {.name = "tokens"}, {width}}},
         value});
  }

  void SetAngles(ValueId positions) {
    const auto [frequencies, magnitude] = ReadRotation(config_, kv_.head_size);
    const ValueId angles = layers_.Add(
        "Mul",
        {layers_.Add("Unsqueeze",
                     {layers_.Cast(positions, DataType::kFloat32), List({2})}),
         layers_.parts().Constant(
             Tensor::Of<float>({std::ssize(frequencies)}, frequencies))});
    const ValueId factor = layers_.Float(magnitude);
    cosines_ = layers_.Add("Mul", {layers_.Add("Cos", {angles}), factor});
    sines_ = layers_.Add("Mul", {layers_.Add("Sin", {angles}), factor});
  }

  ValueId Norm(const std::string& name, ValueId x, int64_t size) {
    const auto epsilon = static_cast<float>(config_["rms_norm_eps"].Number());
    return layers_.Add("RMSNormalization", {x, layers_.Weight(name, {size})},
                       {{"epsilon", epsilon}});
  }

  // The results of several layers, side by side.
  ValueId Project(absl::Span<const LayerWriter::Rows> parts, ValueId x,
                  int64_t depth, bool has_bias) {
    const ValueId product =
        layers_.Add(kLinearLayer, {x, layers_.Stacked(parts, depth)});
    if (!has_bias) return product;
    std::vector<ValueId> biases;
    for (const auto& [name, count] : parts)
      biases.push_back(layers_.Read(name + ".bias", {count}));
    return layers_.Add("Add", {product, layers_.Add("Concat", std::move(biases),
                                                    {{"axis", int64_t{0}}})});
  }

  ValueId NormOfHeads(const std::string& name, ValueId x) {
    const ValueId split =
        layers_.Add("Reshape", {x, List({0, 0, -1, kv_.head_size})});
    return layers_.Add("Reshape",
                       {Norm(name, split, kv_.head_size), List({0, 0, -1})});
  }

  ValueId Attend(const std::string& stem, int64_t layer, ValueId x) {
    const int64_t width = heads_ * kv_.head_size;
    const int64_t kv_width = kv_.heads * kv_.head_size;
    const ValueId all = Project({{stem + "q_proj", width},
                                 {stem + "k_proj", kv_width},
                                 {stem + "v_proj", kv_width}},
                                x, hidden_, extras_.qkv_bias);
    std::vector<ValueId> qkv = layers_.parts().AddMany(
        3, "Split", {all, List({width, kv_width, kv_width})},
        {{"axis", int64_t{2}}});
    if (extras_.head_norms) {
      qkv[0] = NormOfHeads(stem + "q_norm", qkv[0]);
      qkv[1] = NormOfHeads(stem + "k_norm", qkv[1]);
    }
    return Project({{stem + "o_proj", hidden_}}, Mix(qkv, layer), width,
                   extras_.output_bias);
  }

  ValueId Mix(const std::vector<ValueId>& qkv, int64_t layer) {
    const int64_t window = WindowOf(config_, layer);
    if (use_ == DecoderUse::kGeneration) {
      return layers_.Add(
          kCachedAttention, {qkv[0], qkv[1], qkv[2], cosines_, sines_},
          {{"heads", heads_},
           {"layer", layer},
           {"scale", 1 / std::sqrt(static_cast<float>(kv_.head_size))},
           {"window", window}});
    }
    const auto rotate = [&](ValueId x, int64_t heads) {
      return layers_.Add("RotaryEmbedding", {x, cosines_, sines_},
                         {{"num_heads", heads}});
    };
    return layers_.Add(
        "Attention",
        {rotate(qkv[0], heads_), rotate(qkv[1], kv_.heads), qkv[2], mask_},
        {{"is_causal", int64_t{1}},
         {"kv_num_heads", kv_.heads},
         {"left_window_size", window - 1},
         {"q_num_heads", heads_}});
  }

  ValueId FeedForward(const std::string& stem, ValueId x) {
    const int64_t width = config_["intermediate_size"].Int(1, kMaxWidth);
    const bool has_bias = extras_.feed_forward_bias;
    const ValueId gate = layers_.Activate(
        config_["hidden_act"],
        Project({{stem + "gate_proj", width}}, x, hidden_, has_bias));
    const ValueId up =
        Project({{stem + "up_proj", width}}, x, hidden_, has_bias);
    return Project({{stem + "down_proj", hidden_}},
                   layers_.Add("Mul", {gate, up}), width, has_bias);
  }

  LayerWriter& layers_;
  const JsonValue& config_;
  const DecoderUse use_;
  const int64_t hidden_ = config_["hidden_size"].Int(1, kMaxWidth);
  const int64_t heads_ = config_["num_attention_heads"].Int(1, kMaxWidth);
  const KvShape kv_ = ReadKvShape(config_);
  const LlamaExtras extras_ = ReadLlamaExtras(config_);
  ValueId mask_ = kNoValue;
  ValueId cosines_ = kNoValue;
  ValueId sines_ = kNoValue;
};

void DecodeAsLlama(LayerWriter& layers, const JsonValue& config,
                   DecoderUse use) {
  LlamaWriter(layers, config, use).Write();
}

}  // namespace

const Architecture kLlama = {.prefix = "model.",
                             .defaults = kLlamaFamilyDefaults,
                             .decode = DecodeAsLlama};

}  // namespace inlay
