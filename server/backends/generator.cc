#include "server/backends/generator.h"

#include <algorithm>
#include <chrono>
#include <deque>
#include <map>
#include <mutex>
#include <utility>

#include "engine/generation/reply_text.h"
#include "engine/tensor/status.h"
#include "server/backends/generation_query.h"
#include "server/backends/graph.h"
#include "server/backends/pool_task.h"
#include "server/backends/token_loop.h"
#include "server/base/log.h"
#include "server/model/generation.h"
#include "server/model/span.h"

namespace inlay {
namespace {

// Measured: the peak of all the forms that one takes on its way to being JSON.
constexpr int64_t kLogprobBytes = 140;

// What a choice has produced since the last message.
struct Unsent {
  std::string text;
  absl::string_view finish_reason;
  std::vector<std::pair<int32_t, float>> logprobs;
};

// Its choices do not wait for the client: what they produce while one message
// is being sent goes into the next. So a slow reader holds only its text.
// Deletes itself when it ends.
class GenerationRequest {
 public:
  GenerationRequest(Invocation& call, const LanguageModel& model,
                    TokenLoop& loop, Runtime& runtime)
      : call_(call), model_(model), loop_(loop), runtime_(runtime) {}

  // On the pool.
  void Begin(absl::Status status) {
    if (status.ok()) {
      const Clock::time_point start = Clock::now();
      status = Read();
      if (Span* span = call_.span())
        span->AddPhase("tokenize", start, Clock::now());
    }
    std::unique_lock lock(mutex_);
    status_ = std::move(status);
    unfinished_ = choices_.size() + 1;  // None can end it while they start.
    // The rest wait for these, so that one request leaves places for others.
    constexpr size_t kMostAtOnce = 8;
    const size_t count = started_ = std::min(choices_.size(), kMostAtOnce);
    lock.unlock();
    for (size_t i = 0; i < count; ++i) choices_[i].Start();
    lock.lock();
    --unfinished_;
    Proceed(lock);
  }

 private:
  using Clock = std::chrono::steady_clock;

  class Choice final : public TokenLoop::Text {
   public:
    Choice(GenerationRequest& request, size_t index,
           const std::vector<int32_t>& prompt)
        : Text(request.loop_, prompt, request.call_, request.stop_.get_token()),
          request_(request),
          query_(request.query_),
          index_(index),
          left_(std::min(query_.max_tokens, request.model_.settings.max_tokens -
                                                std::ssize(prompt))),
          sampler_(query_.sampling, prompt, index % query_.choices),
          text_(request.model_.tokenizer, query_.stops,
                query_.is_chat ? absl::Span<const int32_t>() : prompt) {}

   private:
    absl::StatusOr<std::optional<int32_t>> Choose(absl::Span<float> logits,
                                                  int batch_size) override {
      if (std::ssize(logits) != request_.model_.vocabulary)
        return absl::InternalError(
            "the number of the model's logits has changed");
      INLAY_ASSIGN_OR_RETURN(generation::Sample sample, sampler_.Next(logits));
      const bool is_end =
          !query_.ignores_end &&
          std::ranges::count(request_.model_.settings.end_ids, sample.id) != 0;
      if (!is_end) INLAY_RETURN_IF_ERROR(text_.Add(sample.id));
      const bool is_last = --left_ == 0 || is_end || text_.stopped();
      if (is_last) INLAY_RETURN_IF_ERROR(text_.Finish());
      if (is_end) sample.logprobs.clear();
      const char* reason = is_end || text_.stopped() ? "stop" : "length";
      request_.Add(
          index_,
          {text_.Take(), is_last ? reason : "", std::move(sample.logprobs)},
          batch_size);
      return is_last ? std::nullopt : std::optional(sample.id);
    }

    void Finish(const absl::Status& status) override {
      // A prompt is counted once, however many choices it has. The other
      // choices wait while the first is computed.
      request_.Finish(
          status,
          {.cached_tokens = index_ % query_.choices == 0 ? reused_tokens() : 0,
           .waited = index_ == 0 ? waited() : std::chrono::nanoseconds()});
    }

    GenerationRequest& request_;
    const GenerationQuery& query_;
    const size_t index_;
    int64_t left_;
    generation::Sampler sampler_;
    generation::ReplyText text_;
  };

  absl::Status Read() {
    INLAY_ASSIGN_OR_RETURN(const auto inputs, call_.Begin());
    INLAY_ASSIGN_OR_RETURN(
        query_,
        GenerationQuery::Read(model_, inputs, call_.parameters().others));
    query_.streams &= call_.streams();
    if (query_.most_logprobs > 0) {
      auto charge = runtime_.ChargeMemory(query_.most_logprobs * kLogprobBytes);
      if (!charge.ok()) {
        return Annotate(NameMemoryFlag(charge.status()),
                        "the reply's logprobs, which max_tokens and n bound");
      }
      logprobs_charge_ = *std::move(charge);
    }
    for (const std::vector<int32_t>& prompt : query_.prompts) {
      usage_.tokens += std::ssize(prompt);
      for (int64_t i = 0; i < query_.choices; ++i)
        choices_.emplace_back(*this, choices_.size(), prompt);
    }
    unsent_.resize(choices_.size());
    return absl::OkStatus();
  }

  void Add(size_t choice, const Unsent& more, int batch_size) {
    std::unique_lock lock(mutex_);
    Unsent& unsent = unsent_[choice];
    unsent.text += more.text;
    unsent.finish_reason = more.finish_reason;
    unsent.logprobs.insert(unsent.logprobs.end(), more.logprobs.begin(),
                           more.logprobs.end());
    has_news_ |= !more.text.empty();
    batch_size_ = std::max(batch_size_, batch_size);
    const Clock::duration elapsed = Clock::now() - arrival_;
    if (usage_.output_tokens++ == 0) usage_.until_first_token = elapsed;
    usage_.until_last_token = elapsed;
    // The last reply will have it.
    if (unfinished_ == 1 && !more.finish_reason.empty()) has_news_ = false;
    Proceed(lock);
  }

  void Finish(const absl::Status& status, const Usage& usage) {
    Fail(status);
    std::unique_lock lock(mutex_);
    usage_.Add(usage);
    --unfinished_;
    if (started_ == choices_.size()) return Proceed(lock);
    Choice& next = choices_[started_++];
    lock.unlock();
    next.Start();
  }

  void Sent(const absl::Status& status) {
    Fail(status);
    std::unique_lock lock(mutex_);
    is_sending_ = false;
    Proceed(lock);
  }

  // The first error stops every choice.
  void Fail(const absl::Status& status) {
    if (status.ok()) return;
    {
      const std::lock_guard lock(mutex_);
      status_.Update(status);
    }
    stop_.request_stop();
  }

  // Sends what is new, or ends, unless a message is on its way.
  void Proceed(std::unique_lock<std::mutex>& lock)
      ABSL_NO_THREAD_SAFETY_ANALYSIS {
    const bool is_last = unfinished_ == 0;
    if (is_sending_ ||
        !(is_last || (query_.streams && has_news_ && status_.ok())))
      return lock.unlock();
    const std::vector<Unsent> news =
        std::exchange(unsent_, std::vector<Unsent>(choices_.size()));
    has_news_ = false;
    is_sending_ = true;
    lock.unlock();
    if (!is_last) {
      return call_.Emit(OutputsOf(news),
                        [this](const absl::Status& status) { Sent(status); });
    }
    Invocation& call = call_;
    const int batch_size = batch_size_;
    absl::StatusOr<Invocation::Outputs> outputs =
        status_.ok() ? absl::StatusOr<Invocation::Outputs>(OutputsOf(news))
                     : status_;
    call.NoteUsage(usage_);
    delete this;
    call.End(std::move(outputs), batch_size);
  }

  Invocation::Outputs OutputsOf(absl::Span<const Unsent> news) const {
    const int64_t width = 1 + query_.sampling.logprobs.value_or(0);
    std::vector<absl::string_view> texts;
    std::vector<absl::string_view> reasons;
    std::vector<int32_t> counts;
    std::map<int32_t, std::string> spellings;
    std::vector<absl::string_view> tokens;
    std::vector<float> logprobs;
    for (const Unsent& choice : news) {
      texts.emplace_back(choice.text);
      reasons.push_back(choice.finish_reason);
      counts.push_back(static_cast<int32_t>(choice.logprobs.size() / width));
      for (const auto& [id, logprob] : choice.logprobs) {
        const auto [known, is_new] = spellings.try_emplace(id);
        if (is_new) known->second = model_.tokenizer.BytesOf(id);
        tokens.emplace_back(known->second);
        logprobs.push_back(logprob);
      }
    }
    const Shape by_choice = {std::ssize(news)};
    const Shape by_token = {std::ssize(tokens) / width, width};
    // The charge lasts until the reply has been written from these.
    const auto owner =
        std::make_shared<std::pair<std::vector<float>, std::shared_ptr<void>>>(
            std::move(logprobs), logprobs_charge_);
    return {Tensor::OfStrings(by_choice, texts).value(),
            Tensor::OfStrings(by_choice, reasons).value(),
            Tensor::Of<int32_t>(by_choice, counts),
            Tensor::OfStrings(by_token, tokens).value(),
            Tensor::Wrap(DataType::kFloat32, by_token, owner->first.data(),
                         owner->first.size() * sizeof(float), owner)
                .value()};
  }

  Invocation& call_;
  const LanguageModel& model_;
  TokenLoop& loop_;
  Runtime& runtime_;
  const Clock::time_point arrival_ = Clock::now();
  GenerationQuery query_;
  std::shared_ptr<void> logprobs_charge_;
  std::stop_source stop_;
  // With a copy, since stopping may end the request.
  const std::stop_callback<std::function<void()>> on_stop_{
      call_.stop(), [this] { std::stop_source(stop_).request_stop(); }};
  std::deque<Choice> choices_;

  std::mutex mutex_;  // Guards these, once the choices have started.
  std::vector<Unsent> unsent_;
  size_t started_ = 0;
  size_t unfinished_ = 0;
  bool has_news_ = false;
  bool is_sending_ = false;
  absl::Status status_;
  Usage usage_;
  int batch_size_ = 1;
};

class Generator final : public SessionServable {
 public:
  Generator(std::shared_ptr<const Session> session, LanguageModel model,
            std::unique_ptr<generation::KvPool> pool, Runtime& runtime)
      : SessionServable(std::move(session), GeneratorSignature()),
        runtime_(runtime),
        model_(std::move(model)),
        pool_(std::move(pool)),
        reading_(Session::Empty(runtime)) {}

  void Submit(Invocation& call) const override {
    auto* request = new GenerationRequest(call, model_, loop_, runtime_);
    PoolTask::Post(*reading_, call, [request](absl::Status status) {
      request->Begin(std::move(status));
    });
  }

  std::optional<KvUse> kv_use() const override {
    const int64_t idle = pool_->idle_bytes();
    return KvUse{std::max<int64_t>(pool_->bytes() - idle, 0), idle};
  }

 private:
  Runtime& runtime_;
  const LanguageModel model_;
  const std::unique_ptr<generation::KvPool> pool_;
  const std::unique_ptr<Session> reading_;
  mutable TokenLoop loop_{session(), *pool_};
};

// Returns how many logits it gives.
absl::StatusOr<int64_t> TryOneToken(const Session& session,
                                    generation::KvPool& pool) {
  generation::KvPool::Text text(pool);
  INLAY_RETURN_IF_ERROR(text.Reserve(1));
  INLAY_ASSIGN_OR_RETURN(
      const std::vector<Tensor> outputs,
      session.Run(
          TokenInputs(session, {0}, 0),
          {.wants_output = [](int output) { return output == kNextLogits; },
           .kv_cache = &text.cache()}));
  if (outputs[kNextLogits].size() == 0) return Invalid("it gives no logits");
  return outputs[kNextLogits].size();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Servable>> ServeGenerator(
    const ModelSource& source, std::shared_ptr<const Session> session,
    GenerationSettings settings, const text::Tokenizer& tokenizer) {
  // Its cache leaves a quarter of the room to other requests. The blocks that
  // are kept only in case they are wanted again may take an eighth.
  const int64_t room = source.runtime.memory_limit() - session->weight_bytes();
  auto pool = std::make_unique<generation::KvPool>(
      source.runtime, settings.kv_shape, room / 4 * 3, room / 8);
  const absl::StatusOr<int64_t> vocabulary = TryOneToken(*session, *pool);
  if (!vocabulary.ok())
    return Annotate(NameMemoryFlag(vocabulary.status()), "a trial token fails");
  if (pool->most_tokens() < settings.max_tokens) {
    settings.max_tokens = pool->most_tokens();
    Log(LogLevel::kInfo, "the memory limit shortens a model's context",
        {{"model", source.name},
         {"tokens", absl::StrCat(settings.max_tokens), /*is_number=*/true}});
  }
  LanguageModel model{settings, tokenizer,
                      generation::ChatTemplate::Of(settings, tokenizer),
                      *vocabulary};
  if (!model.chat_template.ok() && !settings.chat_template.empty()) {
    Log(LogLevel::kWarning, "a model can complete prompts, but cannot chat",
        {{"model", source.name},
         {"reason", model.chat_template.status().message()}});
  }
  return std::make_unique<Generator>(std::move(session), std::move(model),
                                     std::move(pool), source.runtime);
}

}  // namespace inlay
