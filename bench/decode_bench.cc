// What planning costs a decoder, which has a new shape for every token. It
// takes a decoder of the zoo, and an encoder that is called between the tokens.
#include <chrono>
#include <cstdio>
#include <string>
#include <vector>

#include "bench/timer.h"
#include "engine/session.h"

namespace inlay::bench {
namespace {

constexpr int64_t kTokens = 512;

Tensor Row(int64_t length, int64_t value) {
  return Tensor::Of<int64_t>({1, length}, std::vector<int64_t>(length, value));
}

// Each past is the output after the logits that is as far along.
std::vector<NamedTensor> Step(const Session& decoder, int64_t position,
                              const std::vector<Tensor>& last) {
  std::vector<NamedTensor> inputs = {{"input_ids", Row(1, position)},
                                     {"attention_mask", Row(position + 1, 1)},
                                     {"position_ids", Row(1, position)}};
  for (const TensorSpec& spec : absl::MakeSpan(decoder.inputs()).subspan(3)) {
    const Shape none = {1, (*spec.dims)[1].size, 0, (*spec.dims)[3].size};
    inputs.push_back({spec.name, last.empty() ? Tensor().Reshaped(none)
                                              : last[inputs.size() - 2]});
  }
  return inputs;
}

void Decode(const std::string& decoder_path, const std::string& encoder_path) {
  // Small enough for the decoder to fill.
  Runtime runtime({.threads = 2, .cache_bytes = 16 << 20});
  const auto decoder = Session::Load(decoder_path, runtime).value();
  const auto encoder = Session::Load(encoder_path, runtime).value();
  std::vector<NamedTensor> sentence;
  for (const TensorSpec& spec : encoder->inputs())
    sentence.push_back({spec.name, Row(16, 1)});
  for (int i = 0; i < 2; ++i) encoder->Run(sentence).value();
  const int64_t misses = encoder->cache_stats().plans.misses;

  double whole = 0;
  std::chrono::duration<double> commands{};
  std::vector<Tensor> last;
  for (int64_t position = 0; position < kTokens; ++position) {
    const std::vector<NamedTensor> inputs = Step(*decoder, position, last);
    std::vector<CommandTiming> timings;
    whole += Seconds([&] {
      return last = decoder->Run(inputs, {.timings = &timings}).value();
    });
    for (const CommandTiming& timing : timings) commands += timing.duration;
    if (position % 128 == 127) encoder->Run(sentence).value();
  }
  std::printf(
      "\n%ld tokens take %.2f s, of which %.1f%% is outside commands. The "
      "decoder lost %ld plans, and the encoder %ld.\n",
      kTokens, whole, 100 * (1 - commands.count() / whole),
      decoder->cache_stats().plans.evictions,
      encoder->cache_stats().plans.misses - misses);
}

}  // namespace
}  // namespace inlay::bench

int main(int argc, char** argv) {
  if (argc != 3) {
    std::fputs("usage: decode_bench DECODER.onnx ENCODER.onnx\n", stderr);
    return 2;
  }
  inlay::bench::Decode(argv[1], argv[2]);
}
