#include "server/text_api/generate_call.h"

#include <array>
#include <cmath>
#include <utility>

#include "absl/strings/numbers.h"
#include "engine/tensor/buffer.h"
#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"
#include "server/http/event_stream.h"
#include "server/text_api/choose_model.h"
#include "server/text_api/route_call.h"
#include "server/text_api/text_call.h"

namespace inlay {
namespace {

class GenerateCall final : public RouteCall, private ReplyStream {
 public:
  GenerateCall(ReadGenerateQuery read, ErrorFormat errors, Service& service,
               HttpRequest http, Respond respond)
      : RouteCall(service, std::move(http), std::move(respond)),
        read_(read),
        errors_(errors) {}

 private:
  absl::Status Read(const JsonValue& body) override {
    chosen_name = NamedModel(http_request, body);
    query_ = read_(body);
    const absl::StatusOr<ModelHandle> model =
        ChooseModel(service, chosen_name, TextTask::kGenerate,
                    http_request.PathValue("VERSION"));
    if (model.ok()) chosen_name = (*model)->name;
    INLAY_RETURN_IF_ERROR(body.status());
    INLAY_ASSIGN_OR_RETURN(chosen_model, model);
    return absl::OkStatus();
  }

  int64_t bytes() const override {
    int64_t bytes = 0;
    for (const NamedTensor& input : query_.inputs)
      bytes += input.tensor.byte_size();
    return bytes;
  }
  absl::StatusOr<RequestParameters> Parameters() const override {
    return RequestParameters{.others = query_.parameters};
  }
  absl::StatusOr<std::vector<RequestedOutput>> RequestedOutputs()
      const override {
    std::vector<RequestedOutput> outputs;
    for (const char* name : kGeneratedNames) outputs.push_back({name});
    return outputs;
  }
  absl::StatusOr<std::vector<NamedTensor>> DecodeInputs(
      absl::Span<const TensorSpec> specs) const override {
    std::vector<NamedTensor> inputs = query_.inputs;
    for (auto& [name, tensor] : inputs) {
      // A config may have given it a second axis.
      const auto spec = std::ranges::find(specs, name, &TensorSpec::name);
      if (spec != specs.end() && SizesOf(*spec).size() > tensor.shape().size())
        tensor = tensor.Reshaped({tensor.size(), 1});
    }
    return inputs;
  }

  absl::StatusOr<void*> AllocateOutput(size_t position, size_t bytes) override {
    auto& [buffer, size] = memory_[position];
    INLAY_RETURN_IF_ERROR(buffer.Reserve(static_cast<int64_t>(bytes) + 1));
    size = bytes;
    return buffer.data();
  }
  void FreeOutputs() override { memory_ = {}; }
  void NoteUsage(const Usage& usage) override { usage_ = usage; }
  ReplyStream* stream() override { return query_.streams ? this : nullptr; }

  std::string Write(const Model& model,
                    absl::Span<const ReplyOutput> outputs) const {
    const auto output = [&](GeneratedOutput i) {
      return Tensor::Wrap(outputs[i].type, outputs[i].shape,
                          memory_[i].first.data(), memory_[i].second)
          .value();
    };
    const std::vector<absl::string_view> texts =
        output(kGeneratedText).strings();
    const std::vector<absl::string_view> reasons =
        output(kFinishReasons).strings();
    const std::vector<absl::string_view> tokens = output(kTokenBytes).strings();
    const Tensor counts = output(kTokenCounts);
    const Tensor logprobs = output(kLogprobs);
    Generated generated{.model = model, .usage = usage_};
    for (size_t i = 0, next = 0; i < texts.size(); ++i) {
      generated.choices.push_back({texts[i], reasons[i]});
      generated.choices[i].tokens.resize(counts.data<int32_t>()[i]);
      for (auto& token : generated.choices[i].tokens) {
        for (; std::ssize(token) < logprobs.shape().back(); ++next)
          token.push_back({tokens[next], logprobs.data<float>()[next]});
      }
    }
    return query_.write(generated);
  }

  void SendPartial(const Model& model, absl::Span<const ReplyOutput> outputs,
                   ReplyHold hold, Invocation::Resume when_sent) override {
    events_.Send(Write(model, outputs), std::move(hold), std::move(when_sent));
  }

  void Succeed(const Model& model, absl::Span<const ReplyOutput> outputs,
               ReplyHold hold) override {
    const std::unique_ptr<GenerateCall> self(this);
    std::string text = Write(model, outputs);
    hold.lease.Resize(std::ssize(text));
    if (query_.streams)
      return events_.SendLast(std::move(text), std::move(hold));
    responder(HttpReply{.body = std::move(text), .hold = std::move(hold)});
  }

  void Fail(const absl::Status& status) override {
    if (!events_.has_begun()) return RouteCall::Fail(status);
    const std::unique_ptr<GenerateCall> self(this);
    std::string event;
    AppendEvent(errors_(status, /*status=*/500), event);
    events_.SendLast(std::move(event), {});
  }

  const ReadGenerateQuery read_;
  const ErrorFormat errors_;
  GenerateQuery query_;
  EventStream events_{responder, service.background()};
  std::array<std::pair<Buffer, size_t>, kGeneratedOutputs> memory_;
  std::optional<Usage> usage_;
};

Tensor ReadLogitBias(const JsonValue& biases) {
  std::vector<double> pairs;
  for (const auto& [key, bias] : biases.Members()) {
    int32_t id = 0;
    if (!absl::SimpleAtoi(key, &id)) biases.Expected("keyed by token ids");
    pairs.insert(pairs.end(), {static_cast<double>(id), bias.Number()});
  }
  return Tensor::Of<double>({std::ssize(pairs) / 2, 2}, pairs);
}

}  // namespace

void GenerateQuery::Take(absl::string_view name, const JsonValue& value) {
  constexpr size_t kMaxParameters = 64;
  constexpr size_t kMaxNameBytes = 100;
  if (!value.exists()) return;
  if (name == kLogitBiasInput)
    return inputs.push_back({kLogitBiasInput, ReadLogitBias(value)});
  if (name == kStopInput) {
    std::vector<absl::string_view> stops;
    for (const JsonValue& stop :
         value.is_list() ? value.Items() : std::vector{value})
      stops.push_back(stop.String());
    return AddStrings(kStopInput, stops);
  }
  if (parameters.size() == kMaxParameters)
    return value.Fail(
        Invalid("there are over ", kMaxParameters, " parameters"));
  ParameterValue& parameter =
      parameters.emplace_back(Abridge(name, kMaxNameBytes), ParameterValue())
          .second;
  if (value.is_integer()) {
    parameter = value.Int(INT64_MIN, INT64_MAX);
  } else if (value.is_number()) {
    parameter = value.Number();
  } else if (!value.is_string() && !value.is_list() && !value.is_object()) {
    parameter = value.Bool();
  }
}

void GenerateQuery::AddStrings(const char* input,
                               const std::vector<absl::string_view>& strings,
                               int64_t columns) {
  const int64_t count = std::ssize(strings);
  inputs.push_back(
      {input, Tensor::OfStrings(
                  columns > 0 ? Shape{count / columns, columns} : Shape{count},
                  strings)
                  .value()});
}

void AnswerGenerateQuery(ReadGenerateQuery read, ErrorFormat errors,
                         Service& service, HttpRequest request,
                         Respond respond) {
  (new GenerateCall(read, errors, service, std::move(request),
                    std::move(respond)))
      ->StartFromJson();
}

}  // namespace inlay
