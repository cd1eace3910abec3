#include "server/text_api/text_call.h"

#include <algorithm>
#include <utility>

#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"
#include "server/text_api/route_call.h"

namespace inlay {
namespace {

int64_t TotalBytes(absl::Span<const std::string> texts) {
  int64_t bytes = 0;
  for (const std::string& text : texts) bytes += std::ssize(text);
  return bytes;
}

class TextCall final : public RouteCall {
 public:
  using RouteCall::RouteCall;

  void Start(ReadQuery read) {
    read_ = read;
    StartFromJson();
  }

  void Start(TextQuery query, const absl::Status& status) {
    chosen_name = NamedModel(http_request, JsonDocument().root());
    query_ = std::move(query);
    Submit(Check(status));
  }

 private:
  absl::Status Read(const JsonValue& body) override {
    chosen_name = NamedModel(http_request, body);
    query_ = read_(service, body, chosen_name);
    return Check(body.status());
  }

  // `read` is what came of reading the query.
  absl::Status Check(const absl::Status& read) {
    const absl::StatusOr<ModelHandle> model =
        ChooseModel(service, chosen_name, query_.task);
    if (model.ok()) chosen_name = (*model)->name;
    INLAY_RETURN_IF_ERROR(read);
    INLAY_RETURN_IF_ERROR(model.status());
    chosen_model = *model;
    // Unless the request has said. TEI would squash a regression's numbers too.
    if (query_.task == TextTask::kClassify)
      query_.parameters.emplace_back(
          kRawScores, chosen_model->text->settings.is_regression);
    const bool has_pairs =
        query_.task == TextTask::kRerank || !query_.pairs.empty();
    count_ = std::ssize(has_pairs ? query_.pairs : query_.texts);
    text_bytes_ =
        TotalBytes(query_.texts) * (query_.texts.size() == 1 ? count_ : 1) +
        TotalBytes(query_.pairs);
    if (query_.task == TextTask::kClassifyImage) return absl::OkStatus();
    return CheckTextLimits(count_, text_bytes_);
  }

  absl::string_view first_input() const override {
    return query_.task == TextTask::kClassifyImage ? kImageInput : kTextInput;
  }
  // The texts are held twice once they are decoded.
  int64_t bytes() const override {
    return 2 * (text_bytes_ + count_ * int64_t{sizeof(std::string)});
  }
  absl::StatusOr<RequestParameters> Parameters() const override {
    return RequestParameters{.others = query_.parameters};
  }

  absl::StatusOr<std::vector<NamedTensor>> DecodeInputs(
      absl::Span<const TensorSpec> specs) const override {
    std::vector<NamedTensor> tensors;
    for (const TensorSpec& spec : specs) {
      const std::vector<std::string>& texts =
          spec.name == kTextPairInput ? query_.pairs : query_.texts;
      if (texts.empty()) continue;
      std::vector<absl::string_view> views(texts.begin(), texts.end());
      views.resize(count_, texts[0]);
      // A config may have given it a second axis.
      Shape shape(std::max<size_t>(SizesOf(spec).size(), 1), 1);
      shape[0] = count_;
      INLAY_ASSIGN_OR_RETURN(Tensor tensor, Tensor::OfStrings(shape, views));
      tensors.push_back({spec.name, std::move(tensor)});
    }
    return tensors;
  }

  absl::StatusOr<void*> AllocateOutput(size_t /*position*/,
                                       size_t bytes) override {
    const auto width = static_cast<int64_t>(bytes / sizeof(float)) / count_;
    INLAY_ASSIGN_OR_RETURN(
        values_, Tensor::Allocate(DataType::kFloat32, {count_, width}));
    return values_.mutable_data();
  }
  void FreeOutputs() override { values_ = {}; }
  void NoteUsage(const Usage& usage) override { tokens_ = usage.tokens; }

  void Succeed(const Model& model, absl::Span<const ReplyOutput> /*outputs*/,
               ReplyHold hold) override {
    const std::unique_ptr<TextCall> self(this);
    responder(
        WriteList(query_.write({model, std::move(values_), tokens_}, query_),
                  std::move(hold)));
  }

  ReadQuery read_ = nullptr;
  TextQuery query_;
  int64_t count_ = 0;
  int64_t text_bytes_ = 0;  // With each repeat of a single text.
  Tensor values_;
  int64_t tokens_ = 0;
};

}  // namespace

void TextQuery::TakeFlag(const JsonValue& body, const char* name) {
  if (body[name].exists()) parameters.emplace_back(name, body[name].Bool());
}

void TextQuery::TakeCount(const JsonValue& body, const char* name) {
  if (body[name].exists())
    parameters.emplace_back(name, body[name].Int(1, INT64_MAX));
}

void TextQuery::TakeName(const JsonValue& body, const char* name) {
  constexpr size_t kMaxBytes =
      1024;  // A longer one is as wrong when it is cut.
  if (body[name].exists())
    parameters.emplace_back(name, Abridge(body[name].String(), kMaxBytes));
}

std::string NamedModel(const HttpRequest& request, const JsonValue& body) {
  const std::string in_path = request.PathValue("NAME");
  if (!in_path.empty()) return in_path;
  const auto in_query = request.query.find("model");
  return std::string(body["model"].String(
      in_query != request.query.end() ? absl::string_view(in_query->second)
                                      : ""));
}

void AnswerQuery(ReadQuery read, Service& service, HttpRequest request,
                 Respond respond) {
  (new TextCall(service, std::move(request), std::move(respond)))->Start(read);
}

void AnswerQuery(TextQuery query, const absl::Status& read, Service& service,
                 HttpRequest request, Respond respond) {
  (new TextCall(service, std::move(request), std::move(respond)))
      ->Start(std::move(query), read);
}

ListReply WriteRanking(const RankingForm& form, const TextResult& result,
                       TextQuery& query) {
  std::vector<size_t> order = Ranking(result.values.values<float>());
  std::vector<std::string> texts;
  if (form.text_key != nullptr) texts = std::move(query.pairs);
  ListReply reply{.count = std::min(order.size(), form.most),
                  .held_bytes = TotalBytes(texts)};
  reply.append = [form, scores = result.values, order = std::move(order),
                  texts = std::move(texts)](size_t place, std::string& text) {
    const size_t index = order[place];
    absl::StrAppend(&text, R"({"index":)", index, ",\"", form.score_key, "\":");
    AppendNumber(scores.data<float>()[index], text);
    if (form.text_key != nullptr)
      absl::StrAppend(&text, ",", form.text_key, JsonString(texts[index]),
                      form.text_end);
    text += '}';
  };
  return reply;
}

}  // namespace inlay
