// What a request asks of a model that generates text.
#ifndef SERVER_BACKENDS_GENERATION_QUERY_H_
#define SERVER_BACKENDS_GENERATION_QUERY_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/generation/chat_template.h"
#include "engine/generation/sampler.h"
#include "server/model/servable.h"

namespace inlay {

struct LanguageModel {
  GenerationSettings settings;  // Its max_tokens fit the memory.
  text::Tokenizer tokenizer;
  absl::StatusOr<generation::ChatTemplate> chat_template;
  int64_t vocabulary;  // The number of logits.
};

Signature GeneratorSignature();

struct GenerationQuery {
  // It tokenises, so call it on the pool. It refuses a parameter that it does
  // not know, which might have changed the answer.
  static absl::StatusOr<GenerationQuery> Read(
      const LanguageModel& model, absl::Span<const NamedTensor> inputs,
      const ModelParameters& parameters);

  std::vector<std::vector<int32_t>> prompts;
  bool is_chat = false;
  int64_t choices = 1;  // For each prompt.
  int64_t max_tokens = 0;
  int64_t most_logprobs = 0;  // In the whole reply.
  bool ignores_end = false;
  bool streams = true;  // If the call can.
  std::vector<std::string> stops;
  generation::SamplingOptions sampling;
};

}  // namespace inlay

#endif  // SERVER_BACKENDS_GENERATION_QUERY_H_
