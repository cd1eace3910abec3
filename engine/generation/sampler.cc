#include "engine/generation/sampler.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/kernels/normalize.h"

namespace inlay::generation {
namespace {

using Candidate = std::pair<int32_t, float>;

bool IsBetter(const Candidate& a, const Candidate& b) {
  return a.second != b.second ? a.second > b.second : a.first < b.first;
}

void NormalizeRow(NormalizeOp op, absl::Span<const float> in, float* out) {
  Normalize({.op = op,
             .rows = 1,
             .length = std::ssize(in),
             .in = in.data(),
             .out = out});
}

// The first of the largest; or null if one is NaN.
const float* Largest(absl::Span<const float> values) {
  const float* largest = values.data();
  float most = *largest;
  for (const float& value : values) {
    if (value <= most) continue;
    if (std::isnan(value)) return nullptr;
    largest = &value;
    most = value;
  }
  return largest;
}

// The best `count`, in order.
std::vector<Candidate> Best(absl::Span<const float> values, size_t count) {
  std::vector<Candidate> best;
  for (int32_t id = 0; count > 0 && id < std::ssize(values); ++id) {
    if (best.size() == count) {
      if (values[id] <= best.front().second) continue;
      std::ranges::pop_heap(best, IsBetter);
      best.pop_back();
    }
    best.emplace_back(id, values[id]);
    std::ranges::push_heap(best, IsBetter);
  }
  std::ranges::sort_heap(best, IsBetter);
  return best;
}

double MassOf(absl::Span<const Candidate> candidates) {
  double mass = 0;
  for (const auto& [id, probability] : candidates) mass += probability;
  return mass;
}

// Keeps the fewest of the best whose probabilities reach `mass`. Usually they
// are few, so only as many are sorted as prove to be needed.
void KeepNucleus(double mass, std::vector<Candidate>& candidates) {
  constexpr std::ptrdiff_t kFirstSorted = 64;
  auto next = candidates.begin();
  for (auto sorted = next; next != candidates.end();) {
    if (next == sorted) {
      sorted += std::min(candidates.end() - next,
                         kFirstSorted + 8 * (next - candidates.begin()));
      std::partial_sort(next, sorted, candidates.end(), IsBetter);
    }
    if ((mass -= next++->second) <= 0) break;
  }
  candidates.erase(next, candidates.end());
}

}  // namespace

Sampler::Sampler(const SamplingOptions& options,
                 absl::Span<const int32_t> prompt, uint32_t choice)
    : options_(options) {
  std::seed_seq seeds = {static_cast<uint32_t>(options.seed),
                         static_cast<uint32_t>(options.seed >> 32), choice};
  random_.seed(seeds);
  if (options.repetition_penalty == 1) return;
  for (const int32_t id : prompt) counts_.try_emplace(id);
}

absl::StatusOr<Sample> Sampler::Next(absl::Span<float> logits) {
  // Below this, dividing by it could overflow.
  constexpr double kLeastTemperature = 1e-5;
  std::vector<float> logprobs(options_.logprobs ? logits.size() : 0);
  if (options_.logprobs)
    NormalizeRow(NormalizeOp::kLogSoftmax, logits, logprobs.data());
  Adjust(logits);
  const float* largest = Largest(logits);
  if (largest == nullptr || !std::isfinite(*largest))
    return absl::InternalError("the model's logits are not finite");
  Sample sample{options_.temperature < kLeastTemperature
                    ? static_cast<int32_t>(largest - logits.data())
                    : Draw(logits, *largest)};
  ++counts_[sample.id];
  if (options_.logprobs) {
    sample.logprobs = Best(logprobs, *options_.logprobs);
    sample.logprobs.emplace(sample.logprobs.begin(), sample.id,
                            logprobs[sample.id]);
  }
  return sample;
}

void Sampler::Adjust(absl::Span<float> logits) const {
  const auto factor = static_cast<float>(options_.repetition_penalty);
  for (const auto& [id, count] : counts_) {
    float& logit = logits[id];
    logit = logit > 0 ? logit / factor : logit * factor;
    if (count > 0)
      logit -= static_cast<float>(options_.presence_penalty +
                                  options_.frequency_penalty * count);
  }
  for (const auto& [id, bias] : options_.logit_bias) logits[id] += bias;
}

// In transformers' order: temperature, top_k, top_p, min_p.
int32_t Sampler::Draw(absl::Span<float> logits, float largest) {
  const auto sharpness = static_cast<float>(1 / options_.temperature);
  for (float& logit : logits) logit = (logit - largest) * sharpness;
  NormalizeRow(NormalizeOp::kSoftmax, logits, logits.data());
  std::vector<Candidate> candidates = Best(logits, options_.top_k);
  for (int32_t id = 0; options_.top_k == 0 && id < std::ssize(logits); ++id) {
    if (logits[id] > 0) candidates.emplace_back(id, logits[id]);
  }
  if (options_.top_p < 1)
    KeepNucleus(options_.top_p * MassOf(candidates), candidates);
  if (options_.min_p > 0) {
    const double least =
        options_.min_p * std::ranges::min(candidates, IsBetter).second;
    std::erase_if(candidates,
                  [&](const Candidate& one) { return one.second < least; });
  }
  double left =
      static_cast<double>(random_() >> 11) * 0x1p-53 * MassOf(candidates);
  for (const auto& [id, probability] : candidates) {
    if ((left -= probability) < 0) return id;
  }
  return candidates.front().first;
}

}  // namespace inlay::generation
