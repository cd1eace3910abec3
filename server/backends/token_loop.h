// Takes one model's texts through their prompts, and then a token at a time.
//
// A *step* is one batch of jobs. The texts that are replying each add a token
// in one step, so the weights are read once for them all. Prompts take turns in
// steps of their own, a chunk at a time. A text joins or leaves between steps.
#ifndef SERVER_BACKENDS_TOKEN_LOOP_H_
#define SERVER_BACKENDS_TOKEN_LOOP_H_

#include <chrono>
#include <cstdint>
#include <deque>
#include <mutex>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "engine/generation/kv_pool.h"
#include "engine/session.h"
#include "server/backends/places.h"
#include "server/model/servable.h"

namespace inlay {

// A generator's inputs for some tokens, of which the first is at `position`.
std::vector<NamedTensor> TokenInputs(const Session& session,
                                     absl::Span<const int32_t> tokens,
                                     int64_t position);

// Thread-safe. Both references must outlive it, and it must outlive its texts.
class TokenLoop {
 public:
  // A prompt and its reply. Its methods are called on any thread, one at a
  // time.
  class Text : private Job {
   public:
    // It is part of `call`, but has a stop of its own.
    Text(TokenLoop& loop, std::vector<int32_t> prompt, const Invocation& call,
         std::stop_token stop);

    void Start() { AwaitPlace(/*has_had_one=*/false); }

   protected:
    absl::Span<const int32_t> tokens() const { return tokens_; }
    int64_t reused_tokens() const { return reused_; }  // Of its prompt.
    std::chrono::nanoseconds waited() const { return waited_; }  // For places.

   private:
    friend class TokenLoop;

    // Gives the next token, or nothing if the reply has ended. It may overwrite
    // the logits.
    virtual absl::StatusOr<std::optional<int32_t>> Choose(
        absl::Span<float> logits, int batch_size) = 0;
    // The loop's last use of the text, and the text's of the loop.
    virtual void Finish(const absl::Status& status) = 0;

    absl::StatusOr<absl::Span<const NamedTensor>> Begin() final;
    void End(absl::StatusOr<std::vector<Tensor>> outputs, int batch_size) final;

    int64_t unread() const { return std::ssize(tokens_) - kv_.cache().length; }
    void AwaitPlace(bool has_had_one);
    absl::StatusOr<bool> Advance(std::vector<Tensor>& outputs, int batch_size);

    TokenLoop& loop_;
    std::vector<int32_t> tokens_;
    RunOptions options_;
    Span* const span_;
    generation::KvPool::Text kv_;
    int64_t chunk_ = 0;  // The tokens of its current job.
    std::vector<NamedTensor> inputs_;
    int64_t reused_ = 0;
    std::chrono::nanoseconds waited_{};
    bool has_waited_for_memory_ = false;
    int64_t departures_ = 0;  // The loop's, when its current step was made.
  };

  TokenLoop(const Session& session, generation::KvPool& pool)
      : session_(session), pool_(pool) {}

 private:
  // As many as the engine puts in one batch.
  static constexpr int64_t kMostTexts = 64;

  struct Lane {
    std::deque<Text*> waiting;
    size_t running = 0;  // In its current step.
  };

  // `ended` has left its step, and `ready` wants another. Either may be null.
  void Proceed(const Text* ended, Text* ready);
  std::vector<Submission> NextStep(Lane& lane);  // Needs the lock.
  // Says whether others may have held the memory that it lacked.
  bool Leave(const Text& text, bool lacks_memory);

  const Session& session_;
  generation::KvPool& pool_;
  Places places_{kMostTexts};

  std::mutex mutex_;
  Lane prompts_ ABSL_GUARDED_BY(mutex_);
  Lane replies_ ABSL_GUARDED_BY(mutex_);
  int64_t texts_ ABSL_GUARDED_BY(mutex_) = 0;  // That have places.
  int64_t place_count_ ABSL_GUARDED_BY(mutex_) = kMostTexts;
  int64_t departures_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace inlay

#endif  // SERVER_BACKENDS_TOKEN_LOOP_H_
