#include "server/backends/generation_query.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <random>

#include "absl/strings/strip.h"
#include "server/backends/items.h"
#include "server/backends/parameter_reader.h"
#include "server/model/generation.h"

namespace inlay {
namespace {

// OpenAI's limits are 4, and 20.
constexpr size_t kMaxStops = 64;
constexpr size_t kMaxStopBytes = 1024;
constexpr int64_t kMaxLogprobs = 20;
constexpr int64_t kMaxLogprobsInAll = 4'000'000;
constexpr double kMaxBias = 100;

class QueryReader {
 public:
  QueryReader(const LanguageModel& model, const ModelParameters& parameters)
      : model_(model), parameters_(parameters) {}

  absl::StatusOr<GenerationQuery> Read(
      absl::Span<const NamedTensor> inputs) && {
    INLAY_RETURN_IF_ERROR(ReadParameters());
    for (const auto& [name, tensor] : inputs) {
      if (std::ranges::count(inputs, name, &NamedTensor::name) > 1)
        return Invalid("input ", Quote(name), " is given twice");
      const absl::Status read = ReadInput(name, tensor);
      // The routes have other names for a prompt.
      if (name == kPromptsInput || name == kPromptIdsInput)
        INLAY_RETURN_IF_ERROR(read);
      if (!read.ok()) return Annotate(read, Quote(name));
    }
    if (prompt_inputs_ != 1) {
      return Invalid("expected just one of the inputs ", kPromptsInput, ", ",
                     kPromptIdsInput, " and ", kMessagesInput);
    }
    for (const std::string& stop : query_.stops) {
      if (query_.stops.size() > kMaxStops || stop.size() > kMaxStopBytes ||
          !text::Tokenizer::Check(stop).ok())
        return Invalid("expected at most ", kMaxStops,
                       " stop strings, each at most ", kMaxStopBytes,
                       " bytes of UTF-8");
    }
    std::erase(query_.stops, "");
    const int64_t tokens =
        std::ssize(query_.prompts) * query_.choices *
        std::min(query_.max_tokens, model_.settings.max_tokens);
    query_.most_logprobs = tokens * (1 + query_.sampling.logprobs.value_or(-1));
    if (query_.most_logprobs > kMaxLogprobsInAll)
      return Invalid("the reply could have over ", kMaxLogprobsInAll,
                     " logprobs; lower max_tokens or n");
    return std::move(query_);
  }

 private:
  absl::Status ReadParameters() {
    constexpr double kMaxPenalty = 2;
    constexpr double kLeastFactor = 0.01;
    ParameterReader given(parameters_);
    generation::SamplingOptions& sampling = query_.sampling;
    static_cast<SamplingSettings&>(sampling) = model_.settings.sampling;
    const auto number = [&](const char* name, double least, double most,
                            double& value) {
      value = given.Number(name, least, most).value_or(value);
    };
    number("temperature", 0, 2, sampling.temperature);
    number("top_p", 0, 1, sampling.top_p);
    number("min_p", 0, 1, sampling.min_p);
    number("presence_penalty", -kMaxPenalty, kMaxPenalty,
           sampling.presence_penalty);
    number("frequency_penalty", -kMaxPenalty, kMaxPenalty,
           sampling.frequency_penalty);
    number("repetition_penalty", kLeastFactor, 1 / kLeastFactor,
           sampling.repetition_penalty);
    sampling.top_k = std::max<int64_t>(
        given.Whole("top_k", -1, INT32_MAX).value_or(sampling.top_k), 0);
    const std::optional<int64_t> seed =
        given.Whole("seed", INT64_MIN, INT64_MAX);
    sampling.seed = seed ? *seed : std::random_device()();
    sampling.logprobs = given.Whole("logprobs", 0, kMaxLogprobs);
    if (sampling.logprobs)
      sampling.logprobs = std::min(*sampling.logprobs, model_.vocabulary);
    query_.choices = given.Count("n", kMaxChoices).value_or(1);
    query_.max_tokens =
        given.Count("max_tokens", INT64_MAX).value_or(INT64_MAX);
    query_.ignores_end = given.Flag("ignore_eos").value_or(false);
    query_.streams = given.Flag(kStreamInput).value_or(true);
    if (const auto stop = given.Name(kStopInput)) query_.stops = {*stop};
    for (const auto& [name, value] : parameters_) {
      if (absl::string_view flag = name;
          absl::ConsumePrefix(&flag, kTemplateFlagPrefix))
        flags_.emplace(flag, given.Flag(name.c_str()).value_or(false));
    }
    given.RefuseOthers();
    return given.status();
  }

  absl::Status ReadInput(const std::string& name, const Tensor& tensor) {
    if (name == kStreamInput) {
      if (tensor.size() != 1) return Invalid("expected one value");
      query_.streams = tensor.data<uint8_t>()[0] != 0;
      return absl::OkStatus();
    }
    if (name == kStopInput) {
      if (std::cmp_greater(tensor.size(), kMaxStops))
        return Invalid("expected at most ", kMaxStops, " strings");
      for (const absl::string_view stop : tensor.strings())
        query_.stops.emplace_back(stop);
      return absl::OkStatus();
    }
    prompt_inputs_ += name != kLogitBiasInput ? 1 : 0;
    if (name == kPromptsInput) return ReadTexts(tensor);
    if (tensor.shape().size() != 2 ||
        (name != kPromptIdsInput && tensor.shape()[1] != 2)) {
      return Invalid("expected shape [N, ",
                     name == kPromptIdsInput ? "tokens" : "2", "], got ",
                     ShapeString(tensor.shape()));
    }
    if (name == kPromptIdsInput) return ReadIds(tensor);
    return name == kMessagesInput ? ReadMessages(tensor) : ReadBiases(tensor);
  }

  absl::Status CheckId(double id) const {
    if (id >= 0 && id < static_cast<double>(model_.vocabulary) &&
        id == std::floor(id))
      return absl::OkStatus();
    return Invalid("expected token ids from 0 to ", model_.vocabulary - 1,
                   ", got ", id);
  }

  absl::Status AddPrompt(std::vector<int32_t> ids) {
    const int64_t limit = model_.settings.max_tokens;
    if (ids.empty()) return Invalid("the prompt has no tokens");
    if (std::ssize(ids) >= limit) {
      return Invalid("the prompt has ", ids.size(),
                     " tokens, but the maximum context length is ", limit,
                     " tokens, the reply included");
    }
    for (const int32_t id : ids) INLAY_RETURN_IF_ERROR(CheckId(id));
    query_.prompts.push_back(std::move(ids));
    if (std::ssize(query_.prompts) * query_.choices > kMaxChoices)
      return Invalid("the prompts times n are over the limit of ", kMaxChoices);
    return absl::OkStatus();
  }

  absl::Status ReadTexts(const Tensor& tensor) {
    INLAY_ASSIGN_OR_RETURN(const auto texts, ItemsOf(tensor, kMaxChoices));
    size_t bytes = 0;
    for (const absl::string_view text : texts) {
      if ((bytes += text.size()) > text::Tokenizer::kMaxTextBytes)
        return Invalid("the prompts are over the limit of ",
                       text::Tokenizer::kMaxTextBytes, " bytes");
      INLAY_ASSIGN_OR_RETURN(const text::Encoding encoding,
                             model_.tokenizer.Encode(text, {}, {}));
      INLAY_RETURN_IF_ERROR(AddPrompt(encoding.Ids()));
    }
    return absl::OkStatus();
  }

  absl::Status ReadIds(const Tensor& tensor) {
    if (tensor.size() == 0) return Invalid("the prompt has no tokens");
    const int64_t width = tensor.shape()[1];
    for (int64_t at = 0; at < tensor.size(); at += width) {
      absl::Span<const int32_t> row =
          tensor.values<int32_t>().subspan(at, width);
      while (!row.empty() && row.back() == -1) row.remove_suffix(1);
      INLAY_RETURN_IF_ERROR(AddPrompt({row.begin(), row.end()}));
    }
    return absl::OkStatus();
  }

  absl::Status ReadMessages(const Tensor& tensor) {
    INLAY_RETURN_IF_ERROR(model_.chat_template.status());
    constexpr size_t kMost = generation::ChatTemplate::kMaxMessages;
    if (std::cmp_greater(tensor.shape()[0], kMost))
      return Invalid("expected at most ", kMost, " messages");
    const std::vector<absl::string_view> strings = tensor.strings();
    std::vector<generation::Message> messages;
    for (size_t i = 0; i < strings.size(); i += 2)
      messages.push_back({strings[i], strings[i + 1]});
    INLAY_ASSIGN_OR_RETURN(std::vector<int32_t> ids,
                           model_.chat_template->Encode(messages, flags_));
    query_.is_chat = true;
    return AddPrompt(std::move(ids));
  }

  absl::Status ReadBiases(const Tensor& tensor) {
    if (tensor.shape()[0] > model_.vocabulary)
      return Invalid("it has more entries than the model has tokens");
    const absl::Span<const double> pairs = tensor.values<double>();
    for (size_t i = 0; i < pairs.size(); i += 2) {
      INLAY_RETURN_IF_ERROR(CheckId(pairs[i]));
      if (!(std::abs(pairs[i + 1]) <= kMaxBias))
        return Invalid("expected biases from -", kMaxBias, " to ", kMaxBias,
                       ", got ", pairs[i + 1]);
      query_.sampling.logit_bias.emplace_back(pairs[i], pairs[i + 1]);
    }
    return absl::OkStatus();
  }

  const LanguageModel& model_;
  const ModelParameters& parameters_;
  GenerationQuery query_;
  std::map<std::string, bool> flags_;
  int prompt_inputs_ = 0;
};

}  // namespace

Signature GeneratorSignature() {
  using enum DataType;
  using Dims = std::vector<Dim>;
  const Dims by_choice = {{.name = "choices"}};
  const Dims by_token = {{.name = "tokens"}, {.name = "candidates"}};
  Signature signature = {
      .inputs = {{kPromptsInput, kString, Dims{{.name = "prompts"}}},
                 {kPromptIdsInput, kInt32, Dims{{.name = "prompts"}, {}}},
                 {kMessagesInput, kString, Dims{{.name = "messages"}, {2}}},
                 {kStopInput, kString, Dims{{.name = "stops"}}},
                 {kLogitBiasInput, kFloat64, Dims{{.name = "biases"}, {2}}},
                 {kStreamInput, kBool, Dims{{1}}}},
      .outputs = {{kGeneratedNames[kGeneratedText], kString, by_choice},
                  {kGeneratedNames[kFinishReasons], kString, by_choice},
                  {kGeneratedNames[kTokenCounts], kInt32, by_choice},
                  {kGeneratedNames[kTokenBytes], kString, by_token},
                  {kGeneratedNames[kLogprobs], kFloat32, by_token}}};
  signature.optional_inputs = static_cast<int>(signature.inputs.size());
  return signature;
}

absl::StatusOr<GenerationQuery> GenerationQuery::Read(
    const LanguageModel& model, absl::Span<const NamedTensor> inputs,
    const ModelParameters& parameters) {
  return QueryReader(model, parameters).Read(inputs);
}

}  // namespace inlay
