// A model that is only a tokeniser, to be a step of an ensemble.
#include "server/backends/tokenizer.h"

#include <algorithm>
#include <filesystem>
#include <memory>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"
#include "server/backends/graph.h"
#include "server/backends/items.h"
#include "server/backends/text_batch.h"

namespace inlay {
namespace {

// Other tokenisers have a vocab.txt too, and read it in other ways.
absl::Status CheckIsWordPiece(const ModelFolder& folder) {
  const absl::string_view name =
      folder.tokenizer_config["tokenizer_class"].String(
          folder.config["tokenizer_class"].String(
              folder.config["model_type"].String("")));
  const std::string family = absl::AsciiStrToLower(
      absl::StripSuffix(absl::StripSuffix(name, "Fast"), "Tokenizer"));
  for (const char* known : {"bert", "convbert", "distilbert", "electra",
                            "mobilebert", "squeezebert"}) {
    if (family == known) return absl::OkStatus();
  }
  return Unsupported(
      "the tokeniser ", Quote(name),
      " needs a tokenizer.json; save it again with transformers");
}

enum class TokenField : uint8_t { kId, kMask, kType };
constexpr const char* kTokenFieldNames[] = {"input_ids", "attention_mask",
                                            "token_type_ids"};

// How texts become the rows of matrices.
struct TokenLayout {
  Signature signature;
  std::vector<TokenField> fields;  // Of each output.
  std::optional<int64_t> length;  // Of a row; or else that of the longest text.
  std::optional<int32_t> padding_id;
  bool pads_left = false;
  bool is_single = false;  // Whether its config has a row for each matrix.
};

class TokenizerRequest final : public ItemRequest {
 public:
  TokenizerRequest(Invocation& call, ItemQueue& queue, const TextModel& model,
                   const TokenLayout& layout, Runtime& runtime)
      : ItemRequest(call, queue),
        texts_(model),
        layout_(layout),
        runtime_(runtime) {}

 private:
  absl::StatusOr<size_t> Read(absl::Span<const NamedTensor> inputs) override {
    INLAY_RETURN_IF_ERROR(texts_.Read(inputs, layout_.signature.inputs[0].name,
                                      call().parameters().others));
    rows_.resize(texts_.size());
    return texts_.size();
  }

  absl::StatusOr<std::vector<NamedTensor>> Prepare(size_t item) override {
    INLAY_ASSIGN_OR_RETURN(const auto tokens, texts_.Encode(item));
    INLAY_ASSIGN_OR_RETURN(
        rows_[item],
        runtime_.BorrowTensor(DataType::kInt32, {std::ssize(tokens), 2}));
    auto* next = rows_[item].mutable_data<int32_t>();
    for (const text::EncodedToken& token : tokens) {
      *next++ = token.id;
      *next++ = token.type;
    }
    return std::vector<NamedTensor>();
  }

  absl::StatusOr<const Session*> Take(size_t /*item*/,
                                      const std::vector<Tensor>&) override {
    return nullptr;
  }

  absl::StatusOr<Invocation::Outputs> Finish() override {
    const auto [shortest, longest] =
        std::ranges::minmax(rows_, {}, &Tensor::size);
    const int64_t length = layout_.length.value_or(longest.shape()[0]);
    if (shortest.shape()[0] < length && !layout_.padding_id) {
      return Invalid(
          "a text needs padding, but the tokeniser has no pad_token; give it "
          "one in tokenizer_config.json");
    }
    Invocation::Outputs outputs(layout_.fields.size());
    for (int i = 0; i < std::ssize(outputs); ++i) {
      if (!call().wants_output(i)) continue;
      absl::StatusOr<Tensor> matrix = runtime_.BorrowTensor(
          layout_.signature.outputs[i].type, {std::ssize(rows_), length});
      if (!matrix.ok()) return NameMemoryFlag(matrix.status());
      if (matrix->type() == DataType::kInt32) {
        Fill(layout_.fields[i], length, matrix->mutable_data<int32_t>());
      } else {
        Fill(layout_.fields[i], length, matrix->mutable_data<int64_t>());
      }
      outputs[i] = *std::move(matrix);
    }
    call().NoteUsage(texts_.usage());
    return outputs;
  }

  template <typename T>
  void Fill(TokenField field, int64_t length, T* line) const {
    for (const Tensor& row : rows_) {
      const int64_t count = row.shape()[0];
      std::fill_n(
          line, length,
          field == TokenField::kId ? layout_.padding_id.value_or(0) : 0);
      T* to = line + (layout_.pads_left ? length - count : 0);
      const int32_t* from =
          row.data<int32_t>() + (field == TokenField::kType ? 1 : 0);
      for (int64_t i = 0; i < count; ++i)
        to[i] = field == TokenField::kMask ? 1 : from[2 * i];
      line += length;
    }
  }

  TextBatch texts_;
  const TokenLayout& layout_;
  Runtime& runtime_;
  std::vector<Tensor> rows_;  // An id and a type for each token.
};

class TokenizerServable final : public SessionServable {
 public:
  TokenizerServable(std::shared_ptr<const TextModel> model, TokenLayout layout,
                    Runtime& runtime)
      : SessionServable(Session::Empty(runtime), layout.signature),
        model_(std::move(model)),
        layout_(std::move(layout)),
        runtime_(runtime) {}

  void Submit(Invocation& call) const override {
    (new TokenizerRequest(call, queue_, *model_, layout_, runtime_))->Start();
  }

 private:
  const std::shared_ptr<const TextModel> model_;
  const TokenLayout layout_;
  Runtime& runtime_;
  mutable ItemQueue queue_{.session = session(),
                           .noun = "text",
                           .preparing = "tokenize",
                           .most_jobs = static_cast<size_t>(runtime_.threads()),
                           .is_single = layout_.is_single};
};

// If the files name none, those of BERT and of RoBERTa are tried.
std::optional<int32_t> PaddingId(const text::Tokenizer& tokenizer,
                                 const JsonValue& named) {
  const JsonValue token = named.is_object() ? named["content"] : named;
  for (const char* usual : {"[PAD]", "<pad>"}) {
    const absl::StatusOr<text::Encoding> ids = tokenizer.Encode(
        token.String(usual), {}, {.adds_special_tokens = false});
    if (ids.ok() && ids->tokens.size() == 1 &&
        tokenizer.TextOf(ids->tokens[0].id) == token.String(usual))
      return ids->tokens[0].id;
  }
  return std::nullopt;
}

absl::Status AddTokenOutput(const DeclaredTensor& declared,
                            TokenLayout& layout) {
  const auto* known = std::ranges::find_if(kTokenFieldNames, [&](auto name) {
    return absl::EqualsIgnoreCase(declared.name, name);
  });
  if (known == std::end(kTokenFieldNames)) {
    return Invalid(
        "expected a tokeniser's output to be input_ids, attention_mask or "
        "token_type_ids, got ",
        Quote(declared.name));
  }
  layout.fields.push_back(static_cast<TokenField>(known - kTokenFieldNames));
  layout.signature.outputs.push_back(
      {declared.name,
       declared.type == DataType::kInt32 ? DataType::kInt32 : DataType::kInt64,
       layout.is_single
           ? std::vector<Dim>{{.name = "tokens"}}
           : std::vector<Dim>{{.name = "texts"}, {.name = "tokens"}}});
  const int64_t length =
      declared.shape && !declared.shape->empty() ? declared.shape->back() : -1;
  if (length == Dim::kAny) return absl::OkStatus();
  if (layout.length.value_or(length) != length)
    return Invalid("a tokeniser's outputs must all have one length");
  layout.length = length;
  return absl::OkStatus();
}

// Its config may name its inputs as it likes, and choose its outputs, their
// types, and their length.
absl::StatusOr<TokenLayout> LayoutOf(const Declaration& config) {
  TokenLayout layout{.signature = {.optional_inputs = 1},
                     .is_single = config.gives_one_item(2)};
  for (const char* usual : {kTextInput, kTextPairInput}) {
    const size_t i = layout.signature.inputs.size();
    layout.signature.inputs.push_back(
        {i < config.inputs.size() ? config.inputs[i].name : usual,
         DataType::kString, std::vector<Dim>{{.name = "texts"}}});
    if (i < config.inputs.size() && config.inputs[i].shape &&
        config.inputs[i].shape->size() == 2)
      layout.signature.inputs.back().dims->push_back({});
  }
  if (config.inputs.size() == 1) {
    layout.signature.inputs.pop_back();
    layout.signature.optional_inputs = 0;
  }
  for (const DeclaredTensor& output : config.outputs)
    INLAY_RETURN_IF_ERROR(AddTokenOutput(output, layout));
  for (const char* name : kTokenFieldNames) {
    if (config.outputs.empty())
      INLAY_RETURN_IF_ERROR(AddTokenOutput({name}, layout));
  }
  return layout;
}

absl::StatusOr<Loaded> ReadTokenizerModel(const ModelSource& source) {
  FolderFiles files(std::filesystem::path(source.path).parent_path(),
                    source.other_files);
  INLAY_ASSIGN_OR_RETURN(const ModelFolder folder, ReadTokenizerFolder(files));
  INLAY_ASSIGN_OR_RETURN(const text::Tokenizer tokenizer,
                         ReadTokenizer(folder, files));
  INLAY_ASSIGN_OR_RETURN(TokenLayout layout, LayoutOf(source.config));
  layout.padding_id =
      PaddingId(tokenizer, folder.tokenizer_config["pad_token"]);
  layout.pads_left =
      folder.tokenizer_config["padding_side"].String("") == "left";
  INLAY_RETURN_IF_ERROR(folder.tokenizer_config.status());
  auto charge = source.runtime.ChargeMemory(tokenizer.bytes());
  if (!charge.ok()) return NameMemoryFlag(charge.status());
  const auto model = std::make_shared<TextModel>(
      TextModel{.problem = Invalid("it is only a tokeniser"),
                .tokenizer = tokenizer,
                .charge = *std::move(charge),
                .settings = folder.text});
  model->settings.max_tokens = layout.length.value_or(folder.text.max_tokens);
  return Loaded{.platform = kTokenizerName,
                .servable = std::make_unique<TokenizerServable>(
                    model, std::move(layout), source.runtime),
                .text = model};
}

absl::StatusOr<Loaded> LoadTokenizer(const ModelSource& source) {
  absl::StatusOr<Loaded> loaded = ReadTokenizerModel(source);
  if (!loaded.ok()) return Annotate(loaded.status(), source.path);
  return loaded;
}

constexpr absl::string_view kTokenizerConfigNames[] = {kTokenizerName};

}  // namespace

absl::StatusOr<text::Tokenizer> ReadTokenizer(const ModelFolder& folder,
                                              FolderFiles& files) {
  const JsonValue config = folder.tokenizer_config.root();
  const bool lowers_case = folder.text.lowers_case;
  if (folder.tokenizer_file.empty()) {
    return Invalid(
        "it has no tokenizer.json or vocab.txt; save its tokeniser "
        "there with transformers");
  }
  if (folder.tokenizer_file.ends_with(".json")) {
    INLAY_ASSIGN_OR_RETURN(const JsonDocument file,
                           files.ReadJson(folder.tokenizer_file));
    return text::Tokenizer::FromJson(file.root(), config, lowers_case);
  }
  INLAY_RETURN_IF_ERROR(CheckIsWordPiece(folder));
  INLAY_ASSIGN_OR_RETURN(const std::string lines,
                         files.Read(folder.tokenizer_file));
  // A line that is lost or added shifts every later id. Some models have spare
  // rows.
  const int64_t rows = folder.config["vocab_size"].Int(1, INT32_MAX, 0);
  const int64_t words =
      std::ranges::count(absl::StripTrailingAsciiWhitespace(lines), '\n') + 1;
  if (rows > 0 && (words > rows || words < rows / 2))
    return Invalid("vocab.txt has ", words,
                   " lines, but config.json has a vocab_size of ", rows);
  INLAY_ASSIGN_OR_RETURN(
      const JsonDocument added,
      files.ReadJson(folder.subfolder + "added_tokens.json"));
  return text::Tokenizer::FromWordList(lines, config, added.root(),
                                       lowers_case);
}

extern const Backend kTokenizerBackend = {.config_names = kTokenizerConfigNames,
                                          .load = LoadTokenizer};

}  // namespace inlay
