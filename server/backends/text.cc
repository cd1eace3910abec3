#include "server/backends/text.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "engine/tensor/status.h"
#include "server/backends/graph.h"
#include "server/backends/text_options.h"
#include "server/backends/turns.h"
#include "server/base/names.h"

namespace inlay {
namespace {

// A request has only this many jobs in the queue for each thread. They fill a
// batch of short texts.
constexpr int kJobsPerThread = 8;

// The element of an input of the graph for the token at `place`.
absl::StatusOr<int64_t> InputFor(const std::string& name,
                                 const TextModel& model,
                                 const text::EncodedToken& token,
                                 int64_t place) {
  if (name == "input_ids") return token.id;
  if (name == "attention_mask") return 1;
  if (name == "position_ids") return place;
  if (name == "token_type_ids")
    return model.settings.gives_token_types ? token.type : 0;
  return Unsupported("no text supplies the export's input ", Quote(name),
                     "; export it with --task feature-extraction");
}

absl::StatusOr<std::vector<NamedTensor>> GraphInputs(
    const Session& session, const TextModel& model,
    absl::Span<const text::EncodedToken> tokens, int64_t prompt_tokens) {
  const int64_t count = std::ssize(tokens);
  if (count == 0) return Invalid("it has no tokens");
  std::vector<NamedTensor> inputs;
  std::vector<int64_t> values(count);
  for (const TensorSpec& spec : session.inputs()) {
    if (spec.name == kPromptTokensInput) {
      inputs.push_back(
          {spec.name,
           Tensor::Of<int64_t>({1}, {std::min(prompt_tokens, count - 1)})});
      continue;
    }
    for (int64_t i = 0; i < count; ++i) {
      INLAY_ASSIGN_OR_RETURN(values[i],
                             InputFor(spec.name, model, tokens[i], i));
    }
    inputs.push_back(
        {spec.name, spec.type == DataType::kInt32
                        ? Tensor::Of<int32_t>(
                              {1, count}, std::vector<int32_t>(values.begin(),
                                                               values.end()))
                        : Tensor::Of<int64_t>({1, count}, values)});
  }
  return inputs;
}

// As sentence-transformers counts them: with the special tokens before it.
absl::StatusOr<int64_t> CountPromptTokens(const TextModel& model,
                                          const TextOptions& options) {
  if (options.prompt.empty()) return 0;
  const text::Tokenizer& tokenizer = model.tokenizer.value();
  INLAY_ASSIGN_OR_RETURN(
      const text::Encoding prompt,
      tokenizer.Encode(options.prompt, {}, options.encoding));
  const bool ends_in_special =
      !prompt.tokens.empty() && tokenizer.IsSpecial(prompt.tokens.back().id);
  return std::ssize(prompt.tokens) - (ends_in_special ? 1 : 0);
}

absl::StatusOr<std::vector<absl::string_view>> TextsOf(const Tensor& tensor) {
  const Shape& shape = tensor.shape();
  // Triton's clients give a batch of texts a second axis.
  if (shape != Shape{tensor.size()} && shape != Shape{tensor.size(), 1})
    return Invalid("expected shape [N], got ", ShapeString(shape));
  INLAY_RETURN_IF_ERROR(CheckTextLimits(tensor.size(), 0));
  return tensor.strings();
}

// One invocation. Its first job reads it, and starts the others. Each job takes
// one text after another, and the last to finish deletes the request.
class TextRequest {
 public:
  TextRequest(Invocation& call, const Session& session, const TextModel& model,
              Turns& turns, size_t most_jobs)
      : call_(call),
        session_(session),
        model_(model),
        turns_(turns),
        most_jobs_(most_jobs) {}

  void Start() { Submit(jobs_.emplace_back(*this, 0)); }

 private:
  struct TextJob final : Job {
    TextJob(TextRequest& request, size_t index)
        : request(request), index(index) {}

    absl::StatusOr<absl::Span<const NamedTensor>> Begin() override {
      if (!request.is_read_) INLAY_RETURN_IF_ERROR(request.Read());
      INLAY_RETURN_IF_ERROR(request.Encode(*this));
      return inputs;
    }
    void End(absl::StatusOr<std::vector<Tensor>> outputs,
             int batch_size) override {
      request.Ended(*this, outputs, batch_size);
    }

    TextRequest& request;
    size_t index;  // Of its text.
    std::vector<NamedTensor> inputs;
    Usage usage;
  };

  void Submit(TextJob& job) { session_.Submit(job, run_options_); }

  absl::Status Read() {
    INLAY_ASSIGN_OR_RETURN(const auto inputs, call_.Begin());
    INLAY_RETURN_IF_ERROR(ReadTexts(inputs));
    INLAY_ASSIGN_OR_RETURN(options_,
                           TextOptions::Of(model_, call_.parameters().others));
    INLAY_ASSIGN_OR_RETURN(prompt_tokens_, CountPromptTokens(model_, options_));
    const size_t bytes = texts_.size() * options_.width * sizeof(float);
    INLAY_ASSIGN_OR_RETURN(void* memory, call_.AllocateOutput(0, bytes));
    INLAY_ASSIGN_OR_RETURN(
        output_,
        Tensor::Wrap(DataType::kFloat32, {std::ssize(texts_), options_.width},
                     memory, bytes));
    is_read_ = true;
    const size_t jobs = std::min(most_jobs_, texts_.size());
    {
      const std::lock_guard lock(mutex_);
      next_ = running_ = jobs;
    }
    for (size_t i = 1; i < jobs; ++i) Submit(jobs_.emplace_back(*this, i));
    return absl::OkStatus();
  }

  absl::Status ReadTexts(absl::Span<const NamedTensor> inputs) {
    int64_t bytes = 0;
    for (const auto& [name, tensor] : inputs) {
      std::vector<absl::string_view>& list =
          name == kTextInput ? texts_ : pairs_;
      if (!list.empty())
        return Invalid("input ", Quote(name), " is given twice");
      auto texts = TextsOf(tensor);
      if (!texts.ok()) return Annotate(texts.status(), "input " + Quote(name));
      list = *std::move(texts);
      for (const absl::string_view text : list) bytes += std::ssize(text);
    }
    if (texts_.empty())
      return Invalid("input ", Quote(kTextInput), " is missing");
    if (!pairs_.empty() && pairs_.size() != texts_.size()) {
      return Invalid("expected ", texts_.size(), " texts in ",
                     Quote(kTextPairInput), ", as in ", Quote(kTextInput),
                     ", got ", pairs_.size());
    }
    INLAY_RETURN_IF_ERROR(CheckTextLimits(std::ssize(texts_), bytes));
    for (size_t i = 0; i < texts_.size(); ++i) {
      absl::Status status = text::Tokenizer::Check(texts_[i]);
      if (!pairs_.empty()) status.Update(text::Tokenizer::Check(pairs_[i]));
      if (!status.ok()) return Annotate(status, absl::StrCat("text ", i));
    }
    return absl::OkStatus();
  }

  absl::Status Encode(TextJob& job) const {
    INLAY_ASSIGN_OR_RETURN(
        const text::Encoding encoding,
        model_.tokenizer.value().Encode(
            absl::StrCat(options_.prompt, texts_[job.index]),
            pairs_.empty() ? std::nullopt : std::optional(pairs_[job.index]),
            options_.encoding));
    if (encoding.truncated && !options_.may_truncate) {
      return Invalid("it has more than the model's limit of ",
                     options_.encoding.max_tokens, " tokens, and ",
                     Quote(kTruncate), " is false");
    }
    job.usage = {.tokens = std::ssize(encoding.tokens),
                 .truncated_texts = encoding.truncated ? 1 : 0};
    INLAY_ASSIGN_OR_RETURN(
        job.inputs,
        GraphInputs(session_, model_, encoding.tokens, prompt_tokens_));
    return absl::OkStatus();
  }

  absl::Status Store(size_t index, const Tensor& result) {
    const absl::Span<const float> values = result.values<float>();
    if (result.size() != model_.width ||
        !std::ranges::all_of(values,
                             [](float x) { return std::isfinite(x); })) {
      return absl::InternalError(
          absl::StrCat("the result is not ", model_.width, " finite numbers"));
    }
    const size_t width = options_.width;
    options_.Finish(values,
                    {output_.mutable_data<float>() + index * width, width});
    return absl::OkStatus();
  }

  void Ended(TextJob& job, absl::StatusOr<std::vector<Tensor>>& outputs,
             int batch_size) {
    absl::Status status = outputs.ok() ? Store(job.index, outputs->back())
                                       : NameMemoryFlag(outputs.status());
    if (status.ok()) {
      turns_.Advance(work_ / static_cast<double>(texts_.size()));
    } else if (is_read_ &&
               (absl::IsInvalidArgument(status) || absl::IsInternal(status))) {
      status = Annotate(status, absl::StrCat("text ", job.index));
    }
    outputs = std::vector<Tensor>();  // The session may not outlive the call.
    std::unique_lock lock(mutex_);
    status_.Update(status);
    usage_.tokens += job.usage.tokens;
    usage_.truncated_texts += job.usage.truncated_texts;
    batch_size_ = std::max(batch_size_, batch_size);
    if (status_.ok() && next_ < texts_.size()) {
      job.index = next_++;
      lock.unlock();
      return Submit(job);
    }
    if (--running_ > 0) return;
    lock.unlock();
    Answer();
  }

  // No job is left, so this needs no lock.
  void Answer() ABSL_NO_THREAD_SAFETY_ANALYSIS {
    Invocation& call = call_;
    const int batch_size = batch_size_;
    absl::StatusOr<Invocation::Outputs> outputs = Invocation::Outputs{output_};
    if (status_.ok()) {
      call.NoteUsage(usage_);
    } else {
      outputs = status_;
      turns_.Withdraw(turn_);
    }
    delete this;
    call.End(std::move(outputs), batch_size);
  }

  Invocation& call_;
  const Session& session_;
  const TextModel& model_;
  Turns& turns_;
  const size_t most_jobs_;
  const double work_ = static_cast<double>(call_.bytes());
  const double turn_ = turns_.Take(work_);
  const RunOptions run_options_ = {
      .deadline = call_.deadline(),
      .stop = call_.stop(),
      .priority = call_.priority(),
      .turn = turn_,
      .wants_output = [last = std::ssize(session_.outputs()) - 1](int output) {
        return output == last;
      }};
  std::deque<TextJob> jobs_;  // Only the first job adds to it.

  // The first job sets these before any other starts.
  bool is_read_ = false;
  std::vector<absl::string_view> texts_;
  std::vector<absl::string_view> pairs_;
  TextOptions options_;
  int64_t prompt_tokens_ = 0;
  Tensor output_;  // Each job writes its own rows.

  std::mutex mutex_;
  size_t next_ ABSL_GUARDED_BY(mutex_) = 0;
  size_t running_ ABSL_GUARDED_BY(mutex_) = 1;
  absl::Status status_ ABSL_GUARDED_BY(mutex_);
  Usage usage_ ABSL_GUARDED_BY(mutex_);
  int batch_size_ ABSL_GUARDED_BY(mutex_) = 1;
};

Signature TextSignature(const TextModel& model) {
  const Dim texts = {.name = "texts"};
  Signature signature{
      .inputs = {{kTextInput, DataType::kString, std::vector{texts}}},
      .outputs = {{model.settings.scores ? "scores" : "embedding",
                   DataType::kFloat32, std::vector<Dim>{texts, {model.width}},
                   model.settings.labels}}};
  if (model.settings.scores) {
    signature.inputs.push_back(
        {kTextPairInput, DataType::kString, std::vector{texts}});
    signature.optional_inputs = 1;
  }
  return signature;
}

class TextServable final : public SessionServable {
 public:
  TextServable(std::shared_ptr<const Session> session,
               std::shared_ptr<const TextModel> model, int threads)
      : SessionServable(std::move(session), TextSignature(*model)),
        model_(std::move(model)),
        most_jobs_(threads * kJobsPerThread) {}

  void Submit(Invocation& call) const override {
    if (!model_->problem.ok()) return call.End(model_->problem, 1);
    (new TextRequest(call, session(), *model_, turns_, most_jobs_))->Start();
  }

 private:
  const std::shared_ptr<const TextModel> model_;
  const int most_jobs_;
  mutable Turns turns_;
};

}  // namespace

absl::StatusOr<int64_t> TryText(const Session& session,
                                const TextModel& model) {
  INLAY_ASSIGN_OR_RETURN(
      const text::Encoding encoding,
      model.tokenizer.value().Encode(
          "a b", {},
          {.max_tokens = static_cast<size_t>(model.settings.max_tokens)}));
  INLAY_ASSIGN_OR_RETURN(const auto inputs,
                         GraphInputs(session, model, encoding.tokens, 0));
  const absl::StatusOr<std::vector<Tensor>> outputs = session.Run(inputs);
  if (!outputs.ok())
    return Annotate(NameMemoryFlag(outputs.status()), "a trial text fails");
  const Tensor& result = outputs->back();
  if (result.size() > 0 && result.shape() == Shape{1, result.size()})
    return result.size();
  return Unsupported("expected one vector for a text, got shape ",
                     ShapeString(result.shape()));
}

std::unique_ptr<Servable> ServeText(std::shared_ptr<const Session> session,
                                    std::shared_ptr<const TextModel> model,
                                    int threads) {
  return std::make_unique<TextServable>(std::move(session), std::move(model),
                                        threads);
}

}  // namespace inlay
