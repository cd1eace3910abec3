#include "server/kserve/instances.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/strip.h"
#include "engine/tensor/status.h"
#include "engine/tensor/strings.h"
#include "engine/tensor/types.h"
#include "proto/wire.h"
#include "server/base/names.h"
#include "server/kserve/json_numbers.h"
#include "server/kserve/json_position.h"

namespace inlay::kserve {
namespace {

// One input, whose shape is learnt from the nesting of its lists.
class Column {
 public:
  explicit Column(const TensorSpec& spec) : spec_(spec) {}

  int64_t rows() const { return rows_; }

  absl::Status AddRow(json::value value) {
    ++rows_;
    return Add(value, 0);
  }

  // `base64` is TensorFlow Serving's way to send bytes: {"b64": "..."}.
  absl::Status AddEncodedRow(json::value base64) {
    ++rows_;
    INLAY_RETURN_IF_ERROR(NoteElement(0));
    return AddEncoded(base64);
  }

  void MoveTo(inference::ModelInferRequest& request) {
    shape_.insert(shape_.begin(), rows_);
    const size_t rank = spec_.dims ? spec_.dims->size() : shape_.size();
    if (rank == shape_.size() + 1 && shape_.size() == 1) shape_.push_back(1);
    if (rank + 1 == shape_.size() && rows_ == 1) shape_.erase(shape_.begin());
    auto& input = *request.add_inputs();
    input.set_name(spec_.name);
    input.set_datatype(WireName(spec_.type));
    input.mutable_shape()->Add(shape_.begin(), shape_.end());
    request.add_raw_input_contents(std::move(raw_));
  }

 private:
  absl::Status Ragged() const {
    return Invalid("the lists of input ", Quote(spec_.name),
                   " differ in length or in depth");
  }

  absl::Status NoteElement(size_t depth) {
    has_elements_ = true;
    return depth == shape_.size() ? absl::OkStatus() : Ragged();
  }

  absl::Status Add(json::value value, size_t depth) {
    if (!value.raw_json_token().starts_with('[')) {
      INLAY_RETURN_IF_ERROR(NoteElement(depth));
      return AddElement(value);
    }
    if (depth + 1 == kMaxRank)
      return Invalid("it has over ", kMaxRank, " axes");
    if (depth == shape_.size()) {
      if (has_elements_) return Ragged();
      shape_.push_back(Dim::kAny);
    }
    int64_t count = 0;
    for (json::value item : value.get_array()) {
      INLAY_RETURN_IF_ERROR(Add(item, depth + 1));
      ++count;
    }
    if (shape_[depth] == Dim::kAny) shape_[depth] = count;
    return shape_[depth] == count ? absl::OkStatus() : Ragged();
  }

  absl::Status AddElement(json::value value) {
    if (spec_.type != DataType::kString) {
      VisitType(spec_.type,
                [&]<typename T>(T) { AppendNumber<T>(value, raw_); });
    } else if (value.raw_json_token().starts_with('{')) {
      return AddEncoded(value["b64"]);
    } else {
      const std::string_view text = value.get_string();
      AppendString({text.data(), text.size()}, raw_);
    }
    return absl::OkStatus();
  }

  absl::Status AddEncoded(json::value value) {
    const std::string_view text = value.get_string();
    std::string bytes;
    if (spec_.type != DataType::kString)
      return Invalid("input ", Quote(spec_.name), " takes numbers, not b64");
    if (!absl::Base64Unescape({text.data(), text.size()}, &bytes))
      return Invalid("its b64 is not base64");
    AppendString(bytes, raw_);
    return absl::OkStatus();
  }

  const TensorSpec& spec_;
  int64_t rows_ = 0;
  Shape shape_;  // Of a row.
  bool has_elements_ = false;
  std::string raw_;
};

// simdjson reports faults in the text by exceptions, which Read catches.
class InstanceReader {
 public:
  explicit InstanceReader(const Model& model) : model_(model) {}

  absl::StatusOr<int64_t> Read(absl::string_view text,
                               inference::ModelInferRequest& request) {
    const simdjson::padded_string padded(text.data(), text.size());
    json::parser parser;
    json::document document;
    absl::Status status;
    try {
      document = parser.iterate(padded);
      status = ReadBody(document.get_object());
      if (status.ok() && !document.current_location().error())
        return Invalid("the body has more after its JSON, at ",
                       PositionOf(simdjson::SUCCESS, padded, document));
    } catch (const simdjson::simdjson_error& error) {
      status = Invalid("expected ", Expected(), ", at ",
                       PositionOf(error.error(), padded, document), ": ",
                       error.what());
    }
    if (!status.ok())
      return in_instance_ ? Annotate(status, absl::StrCat("instance ", count_))
                          : status;
    if (count_ == 0)
      return Invalid(
          "expected \"instances\" to be a list with at least one item");
    for (auto& [name, column] : columns_) column.MoveTo(request);
    return count_;
  }

 private:
  std::string Expected() const {
    if (!in_instance_) return "a JSON object";
    if (input_ == nullptr) return "values of the model's inputs";
    return absl::StrCat("values of ", WireName(input_->type), " for input ",
                        Quote(input_->name));
  }

  // KServe takes "inputs" for "instances".
  absl::Status ReadBody(json::object body) {
    for (json::field field : body) {
      const std::string_view key = field.unescaped_key();
      if (key != "instances" && key != "inputs") continue;
      if (!field.value().raw_json_token().starts_with('['))
        return Invalid("expected \"", std::string(key), "\" to be a list");
      for (json::value instance : field.value().get_array()) {
        in_instance_ = true;
        input_ = nullptr;
        INLAY_RETURN_IF_ERROR(ReadInstance(instance));
        for (const auto& [name, column] : columns_) {
          if (column.rows() != count_ + 1)
            return Invalid("expected every instance to give ", Quote(name),
                           " once");
        }
        in_instance_ = false;
        ++count_;
      }
    }
    return absl::OkStatus();
  }

  // An object names its inputs. For a model that has several, so does a list,
  // by their order.
  absl::Status ReadInstance(json::value instance) {
    const std::vector<TensorSpec>& specs = model_.signature.inputs.specs;
    if (specs.empty()) return Invalid("the model takes no input");
    const std::string_view start = instance.raw_json_token();
    if (start.starts_with('{')) return ReadNamed(instance.get_object());
    if (specs.size() == 1 || !start.starts_with('['))
      return ColumnOf(specs[0]).AddRow(instance);
    size_t next = 0;
    for (json::value value : instance.get_array()) {
      if (next == specs.size())
        return Invalid("expected a value for each of ", QuoteNames(specs));
      INLAY_RETURN_IF_ERROR(ColumnOf(specs[next++]).AddRow(value));
    }
    return absl::OkStatus();
  }

  absl::Status ReadNamed(json::object instance) {
    for (json::field field : instance) {
      const std::string name(std::string_view(field.unescaped_key()));
      const bool is_file = name == "b64";
      const std::vector<TensorSpec>& specs =
          model_.InterfaceFor(is_file ? kImageInput : name)
              .signature.inputs.specs;
      if (is_file) {
        INLAY_RETURN_IF_ERROR(ColumnOf(specs[0]).AddEncodedRow(field.value()));
        continue;
      }
      INLAY_ASSIGN_OR_RETURN(const size_t index,
                             FindTensor(specs, name, "input"));
      INLAY_RETURN_IF_ERROR(ColumnOf(specs[index]).AddRow(field.value()));
    }
    return absl::OkStatus();
  }

  Column& ColumnOf(const TensorSpec& spec) {
    input_ = &spec;
    return columns_.try_emplace(spec.name, spec).first->second;
  }

  const Model& model_;
  std::map<std::string, Column> columns_;
  int64_t count_ = 0;
  bool in_instance_ = false;
  const TensorSpec* input_ = nullptr;  // The one that is being read.
};

}  // namespace

absl::StatusOr<int64_t> ReadInstances(absl::string_view json,
                                      const Model& model,
                                      inference::ModelInferRequest& request) {
  INLAY_ASSIGN_OR_RETURN(json, WithoutByteOrderMark(json));
  return InstanceReader(model).Read(json, request);
}

}  // namespace inlay::kserve
