#include "server/backends/token_loop.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "engine/formats/hugging_face/generation_settings.h"
#include "engine/tensor/status.h"
#include "server/backends/job_options.h"
#include "server/base/runtime.h"
#include "server/model/span.h"

namespace inlay {
namespace {

// Enough that reading the weights is little of its time. Chunks end where
// blocks do, so that the next can begin with another text's.
constexpr int64_t kChunkTokens = 3 * kKvBlockTokens;

}  // namespace

std::vector<NamedTensor> TokenInputs(const Session& session,
                                     absl::Span<const int32_t> tokens,
                                     int64_t position) {
  std::vector<NamedTensor> inputs;
  const Shape shape = {1, std::ssize(tokens)};
  for (const TensorSpec& spec : session.inputs()) {
    std::vector<int32_t> values(tokens.begin(), tokens.end());
    if (spec.name == kPositionsInput)
      std::iota(values.begin(), values.end(), position);
    inputs.push_back(
        {spec.name,
         spec.type == DataType::kInt32
             ? Tensor::Of<int32_t>(shape, values)
             : Tensor::Of<int64_t>(
                   shape, std::vector<int64_t>(values.begin(), values.end()))});
  }
  return inputs;
}

TokenLoop::Text::Text(TokenLoop& loop, std::vector<int32_t> prompt,
                      const Invocation& call, std::stop_token stop)
    : loop_(loop),
      tokens_(std::move(prompt)),
      options_(OptionsFor(call)),
      span_(call.span()),
      kv_(loop.pool_) {
  options_.stop = std::move(stop);
  if (span_ != nullptr) {
    options_.report_times = [this](const JobTimes& times) {
      AddJobPhases(times,
                   {.computing = options_.is_prompt ? "prefill" : "generate"},
                   *span_);
    };
  }
  options_.kv_cache = &kv_.cache();
  options_.wants_output = [this](int output) {
    return output == (chunk_ == unread() ? kNextLogits : kCacheFilled);
  };
}

void TokenLoop::Text::AwaitPlace(bool has_had_one) {
  const auto join = [this, asked = Span::Clock::now()](bool has_place) {
    const Span::Clock::time_point now = Span::Clock::now();
    waited_ += now - asked;
    if (span_ != nullptr) span_->AddPhase("schedule", asked, now);
    if (!has_place) return Finish(StoppedInQueue(options_.deadline));
    {
      const std::lock_guard lock(loop_.mutex_);
      ++loop_.texts_;
    }
    loop_.Proceed(nullptr, this);
  };
  loop_.places_.Await(options_.priority, options_.stop, join, has_had_one);
}

absl::StatusOr<absl::Span<const NamedTensor>> TokenLoop::Text::Begin() {
  if (options_.is_prompt) {
    // The last token is always computed, for its logits.
    const int64_t reused = kv_.Reuse(tokens().first(tokens_.size() - 1));
    if (!has_waited_for_memory_) reused_ += reused;
  }
  const int64_t length = kv_.cache().length;
  chunk_ = std::min(unread(), kChunkTokens - length % kKvBlockTokens);
  INLAY_RETURN_IF_ERROR(kv_.Reserve(chunk_));
  inputs_ =
      TokenInputs(loop_.session_, tokens().subspan(length, chunk_), length);
  return inputs_;
}

// Returns whether it goes on.
absl::StatusOr<bool> TokenLoop::Text::Advance(std::vector<Tensor>& outputs,
                                              int batch_size) {
  kv_.Commit(tokens().first(kv_.cache().length + chunk_));
  if (unread() > 0) return true;
  Tensor& logits = outputs[kNextLogits];
  INLAY_ASSIGN_OR_RETURN(
      const std::optional<int32_t> next,
      Choose(absl::MakeSpan(logits.mutable_data<float>(), logits.size()),
             batch_size));
  if (next) tokens_.push_back(*next);
  return next.has_value();
}

// A text that finds no memory gives up its own, and waits. It is then computed
// again, with the same bits. Only one that is alone fails.
void TokenLoop::Text::End(absl::StatusOr<std::vector<Tensor>> outputs,
                          int batch_size) {
  const absl::StatusOr<bool> goes_on =
      outputs.ok() ? Advance(*outputs, batch_size) : outputs.status();
  outputs = std::vector<Tensor>();  // The session may not outlive the text.
  if (goes_on.value_or(false)) return loop_.Proceed(this, this);
  kv_.Release();
  const bool lacks_memory = absl::IsResourceExhausted(goes_on.status());
  const bool has_company = loop_.Leave(*this, lacks_memory);
  loop_.Proceed(this, nullptr);
  if (!lacks_memory || !has_company)
    return Finish(NameMemoryFlag(goes_on.status()));
  has_waited_for_memory_ = true;
  AwaitPlace(/*has_had_one=*/true);
}

// The places shrink to the texts that have memory, and grow by one as each
// ends. One that lacked memory may have met another that has left since.
bool TokenLoop::Leave(const Text& text, bool lacks_memory) {
  std::unique_lock lock(mutex_);
  const bool has_company = --texts_ > 0 || departures_ != text.departures_;
  ++departures_;
  const int64_t count = place_count_ = std::clamp<int64_t>(
      lacks_memory ? texts_ : place_count_ + 1, 1, kMostTexts);
  lock.unlock();
  places_.GiveBack(text.options_.priority, count);
  return has_company;
}

void TokenLoop::Proceed(const Text* ended, Text* ready) {
  std::unique_lock lock(mutex_);
  if (ended != nullptr)
    --(ended->options_.is_prompt ? prompts_ : replies_).running;
  if (ready != nullptr) {
    ready->options_.is_prompt = ready->unread() > 1;
    (ready->options_.is_prompt ? prompts_ : replies_).waiting.push_back(ready);
  }
  const std::vector<Submission> steps[] = {NextStep(replies_),
                                           NextStep(prompts_)};
  const Session& session = session_;
  lock.unlock();
  // Only the texts that are not yet submitted keep this alive now.
  for (const std::vector<Submission>& step : steps) {
    if (!step.empty()) session.Submit(step);
  }
}

std::vector<Submission> TokenLoop::NextStep(Lane& lane) {
  std::vector<Submission> step;
  if (lane.running > 0) return step;
  std::ranges::stable_sort(lane.waiting, {}, [](const Text* text) {
    return text->options_.priority;
  });
  int64_t tokens = 0;
  for (Text* text : std::exchange(lane.waiting, {})) {
    // One that is stopped ends as it is submitted.
    const bool is_stopped = text->options_.stop.stop_requested();
    const int64_t more =
        is_stopped ? 0 : std::min(text->unread(), kChunkTokens);
    if (tokens + more > kChunkTokens) {
      lane.waiting.push_back(text);
      continue;
    }
    tokens += more;
    text->departures_ = departures_;
    step.push_back({*text, text->options_});
  }
  lane.running = step.size();
  return step;
}

}  // namespace inlay
