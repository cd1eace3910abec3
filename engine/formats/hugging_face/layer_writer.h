// The layers that architectures are made of, with their weights found by name.
#ifndef ENGINE_FORMATS_HUGGING_FACE_LAYER_WRITER_H_
#define ENGINE_FORMATS_HUGGING_FACE_LAYER_WRITER_H_
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engine/formats/hugging_face/safetensors.h"
#include "engine/graph/expansion.h"
#include "engine/json/json.h"

namespace inlay {

// Both are far above any published model's.
inline constexpr int64_t kMaxWidth = 1 << 20;
inline constexpr int64_t kMaxLayers = 1000;

// The names of its three projections, and its sizes.
struct SelfAttention {
  const char* query;
  const char* key;
  const char* value;
  int64_t hidden;
  int64_t heads;
  bool has_bias = true;
};

// Writes layers into a graph. After an error it goes on, but with values that
// mean nothing, so only the last step need check.
class LayerWriter {
 public:
  // A weight's name may have `prefix` before it, such as "bert.". All the
  // references must outlive this.
  LayerWriter(Graph& graph, const Safetensors* weights, std::string prefix = "")
      : parts_(graph, place_), weights_(weights), prefix_(std::move(prefix)) {}

  const absl::Status& status() const { return status_; }
  Expansion& parts() { return parts_; }

  ValueId Add(std::string op, std::vector<ValueId> inputs,
              Attributes attributes = {}) {
    return parts_.Add(std::move(op), std::move(inputs), std::move(attributes));
  }
  ValueId Float(float number);
  ValueId Cast(ValueId x, DataType type);  // To float32 or int64.

  // 0, 1, 2... as long as axis 1 of `x`, in int64.
  ValueId Positions(ValueId x);

  // The tensor of just that name.
  ValueId Read(const std::string& name, IntSpan shape);

  // These read the tensors `name`.weight and `name`.bias. The nodes from there
  // on go by that name.
  ValueId Weight(const std::string& name, IntSpan shape);
  ValueId Linear(const std::string& name, ValueId x, int64_t inputs,
                 int64_t outputs, bool has_bias = true);
  ValueId LayerNorm(const std::string& name, ValueId x, int64_t size,
                    double epsilon, bool has_bias = true);

  // The matrices `name`.weight, one below another, in the type that they have
  // in their file. The nodes from there on go by the first's name.
  struct Rows {
    std::string name;
    int64_t count;
  };
  ValueId Stacked(absl::Span<const Rows> parts, int64_t width);

  // Of a Weight.
  int64_t RowsOf(ValueId weight);

  // By its name in transformers, or its class in PyTorch.
  ValueId Activate(const JsonValue& name, ValueId x,
                   std::optional<absl::string_view> usual = {});

  // Its weights' names follow `layer`. Each of `biases` is added to the scores,
  // [batch, heads, tokens, tokens].
  ValueId Attend(const std::string& layer, const SelfAttention& attention,
                 ValueId x, absl::Span<const ValueId> biases);

  // From [batch, tokens, hidden] to [batch, hidden].
  ValueId FirstToken(ValueId states);

  // An input of int64, [batch, tokens].
  ValueId AddTokenInput(const char* name);
  // The input pixel_values, [batch, 3, height, width].
  ValueId AddPixelInput(Dim height, Dim width);

 private:
  // As the file has it.
  std::string StoredName(const std::string& name) const;
  absl::StatusOr<Tensor> ReadStacked(absl::Span<const Rows> parts,
                                     int64_t width) const;

  Node place_;
  Expansion parts_;
  const Safetensors* const weights_;  // Null if no layer has any.
  const std::string prefix_;
  absl::Status status_;
};

}  // namespace inlay

#endif  // ENGINE_FORMATS_HUGGING_FACE_LAYER_WRITER_H_
