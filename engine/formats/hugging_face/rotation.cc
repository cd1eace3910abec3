// The kinds of rotary scaling, as transformers defines them.
#include "engine/formats/hugging_face/rotation.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"

namespace inlay {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

double Positive(const JsonValue& value, std::optional<double> usual = {}) {
  const double number = value.Number(usual);
  if (number > 0) return number;
  value.Expected("above 0");
  return 1;
}

// A frequency that is `kept` in part, and for the rest slowed by the factor.
float Blend(float frequency, double factor, double kept) {
  kept = std::clamp(kept, 0.0, 1.0);
  return static_cast<float>(frequency * (kept + (1 - kept) / factor));
}

// Pairs that turn often within the original context keep their frequency.
void ScaleAsLlama3(const JsonValue& rope, double context, Rotation& rotation) {
  const double factor = Positive(rope["factor"]);
  const double low = Positive(rope["low_freq_factor"]);
  const double high = Positive(rope["high_freq_factor"]);
  for (float& frequency : rotation.frequencies) {
    const double turns = context * frequency / kTurn;
    frequency = Blend(frequency, factor,
                      high > low ? (turns - low) / (high - low) : turns >= low);
  }
}

// Likewise, but the blend goes by the pair's number: Peng and others, 2023.
void ScaleAsYarn(const JsonValue& rope, double context, double base,
                 Rotation& rotation) {
  const double factor = Positive(rope["factor"]);
  const auto pairs = static_cast<double>(rotation.frequencies.size());
  const auto pair_that_turns = [&](double turns) {
    return pairs * std::log(context / (turns * kTurn)) / std::log(base);
  };
  double low = pair_that_turns(Positive(rope["beta_fast"], 32));
  double high = pair_that_turns(Positive(rope["beta_slow"], 1));
  if (rope["truncate"].Bool(true)) {
    low = std::floor(low);
    high = std::ceil(high);
  }
  low = std::max(low, 0.0);
  high = std::min(high, 2 * pairs - 1);
  if (low == high) high += 0.001;
  double pair = 0;
  for (float& frequency : rotation.frequencies)
    frequency = Blend(frequency, factor, 1 - (pair++ - low) / (high - low));

  const auto gain = [&](double by) {
    return factor <= 1 ? 1 : 0.1 * by * std::log(factor) + 1;
  };
  const double above = rope["mscale"].Number(0);
  const double below = rope["mscale_all_dim"].Number(0);
  rotation.magnitude = static_cast<float>(rope["attention_factor"].Number(
      above != 0 && below != 0 ? gain(above) / gain(below) : gain(1)));
}

}  // namespace

std::vector<float> RotaryFrequencies(float base, int64_t head_size) {
  std::vector<float> frequencies;
  for (int64_t i = 0; i + 1 < head_size; i += 2) {
    frequencies.push_back(
        1 /
        std::pow(base, static_cast<float>(i) / static_cast<float>(head_size)));
  }
  return frequencies;
}

Rotation ReadRotation(const JsonValue& config, int64_t head_size) {
  // transformers 5 has moved these settings.
  const JsonValue rope = !config["rope_scaling"].Members().empty()
                             ? config["rope_scaling"]
                             : config["rope_parameters"];
  for (const JsonValue& place : {config, rope}) {
    if (const JsonValue share = place["partial_rotary_factor"];
        share.Number(1) != 1)
      share.Fail(Unsupported("only 1 is supported"));
  }
  const double base = Positive(rope["rope_theta"],
                               Positive(config["rope_theta"], /*usual=*/10000));
  Rotation rotation = {RotaryFrequencies(static_cast<float>(base), head_size)};
  constexpr char kContext[] = "original_max_position_embeddings";
  const double context = Positive(
      config[kContext],
      Positive(rope[kContext], config["max_position_embeddings"].Number()));
  const absl::string_view kind =
      rope["rope_type"].String(rope["type"].String("default"));
  if (kind == "linear") {
    const double factor = Positive(rope["factor"]);
    for (float& frequency : rotation.frequencies)
      frequency = Blend(frequency, factor, 0);
  } else if (kind == "llama3") {
    ScaleAsLlama3(rope, context, rotation);
  } else if (kind == "yarn") {
    ScaleAsYarn(rope, context, base, rotation);
  } else if (kind != "default" && kind != "dynamic") {
    // The dynamic kind differs only past max_position_embeddings.
    rope.Fail(Unsupported("the rope_type ", Quote(kind), " is not supported"));
  }
  return rotation;
}

}  // namespace inlay
