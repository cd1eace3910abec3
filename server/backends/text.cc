#include "server/backends/text.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "engine/tensor/status.h"
#include "server/backends/graph.h"
#include "server/backends/items.h"
#include "server/backends/text_batch.h"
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

class TextRequest final : public ItemRequest {
 public:
  TextRequest(Invocation& call, ItemQueue& queue, const TextModel& model)
      : ItemRequest(call, queue),
        session_(queue.session),
        model_(model),
        texts_(model) {}

 private:
  absl::StatusOr<size_t> Read(absl::Span<const NamedTensor> inputs) override {
    INLAY_RETURN_IF_ERROR(
        texts_.Read(inputs, kTextInput, call().parameters().others));
    INLAY_ASSIGN_OR_RETURN(prompt_tokens_,
                           CountPromptTokens(model_, texts_.options()));
    INLAY_ASSIGN_OR_RETURN(
        rows_, texts_.options().rows.Allocate(call(), texts_.size()));
    return texts_.size();
  }

  absl::StatusOr<std::vector<NamedTensor>> Prepare(size_t item) override {
    INLAY_ASSIGN_OR_RETURN(const auto tokens, texts_.Encode(item));
    return GraphInputs(session_, model_, tokens, prompt_tokens_);
  }

  absl::StatusOr<const Session*> Take(
      size_t item, const std::vector<Tensor>& outputs) override {
    INLAY_RETURN_IF_ERROR(
        texts_.options().rows.Store(outputs.back(), item, rows_));
    return nullptr;
  }

  absl::StatusOr<Invocation::Outputs> Finish() override {
    call().NoteUsage(texts_.usage());
    return Invocation::Outputs{rows_};
  }

  const Session& session_;
  const TextModel& model_;
  TextBatch texts_;
  int64_t prompt_tokens_ = 0;
  Tensor rows_;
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
        queue_{
            .session = this->session(),
            .noun = "text",
            .preparing = "tokenize",
            .most_jobs = static_cast<size_t>(threads * kJobsPerThread),
            .output = static_cast<int>(this->session().outputs().size()) - 1} {}

  void Submit(Invocation& call) const override {
    if (!model_->problem.ok()) return call.End(model_->problem, 1);
    (new TextRequest(call, queue_, *model_))->Start();
  }

 private:
  const std::shared_ptr<const TextModel> model_;
  mutable ItemQueue queue_;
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
