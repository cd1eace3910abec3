// Chooses each token of one reply from the model's logits.
#ifndef ENGINE_GENERATION_SAMPLER_H_
#define ENGINE_GENERATION_SAMPLER_H_

#include <cstdint>
#include <optional>
#include <random>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "engine/formats/hugging_face/generation_settings.h"

namespace inlay::generation {

struct SamplingOptions : SamplingSettings {
  double presence_penalty = 0;
  double frequency_penalty = 0;
  std::vector<std::pair<int32_t, float>> logit_bias;
  uint64_t seed = 0;
  // If set, the chosen token's logprob is given, and those of this many best.
  std::optional<int64_t> logprobs;
};

struct Sample {
  int32_t id;
  // The model's own, before any option. The chosen token's is first.
  std::vector<std::pair<int32_t, float>> logprobs = {};
};

// One thread uses it at a time.
class Sampler {
 public:
  // `options` must outlive this. Each `choice` of a request draws its own
  // numbers. Every id is less than the number of logits.
  Sampler(const SamplingOptions& options, absl::Span<const int32_t> prompt,
          uint32_t choice);

  // It overwrites the logits.
  absl::StatusOr<Sample> Next(absl::Span<float> logits);

 private:
  void Adjust(absl::Span<float> logits) const;
  int32_t Draw(absl::Span<float> logits, float largest);

  const SamplingOptions& options_;
  std::mt19937_64 random_;
  // How often the reply has had each token. The prompt's are here too.
  absl::flat_hash_map<int32_t, int32_t> counts_;
};

}  // namespace inlay::generation

#endif  // ENGINE_GENERATION_SAMPLER_H_
