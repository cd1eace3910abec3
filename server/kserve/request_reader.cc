#include "server/kserve/request_reader.h"

#include <algorithm>
#include <optional>
#include <type_traits>
#include <utility>

#include "engine/tensor/quote.h"
#include "engine/tensor/sizes.h"
#include "engine/tensor/status.h"
#include "engine/tensor/strings.h"
#include "engine/tensor/types.h"
#include "proto/wire.h"
#include "server/kserve/json_numbers.h"
#include "server/kserve/json_position.h"
#include "server/kserve/message_cost.h"
#include "server/kserve/shared_tensors.h"

namespace inlay::kserve {
namespace {

using Input = inference::ModelInferRequest::InferInputTensor;
using Parameters =
    google::protobuf::Map<std::string, inference::InferParameter>;

// The lists may be flat or nested. `count` goes up with each element.
template <typename T>
void AppendElements(json::value value, int depth, std::string& raw,
                    int64_t& count) {
  if (value.raw_json_token().starts_with('[')) {
    if (depth == kMaxRank)
      throw simdjson::simdjson_error(simdjson::DEPTH_ERROR);
    for (json::value item : value.get_array())
      AppendElements<T>(item, depth + 1, raw, count);
    return;
  }
  if constexpr (std::is_same_v<T, std::string>) {
    const std::string_view text = value.get_string();
    AppendString({text.data(), text.size()}, raw);
  } else {
    AppendNumber<T>(value, raw);
  }
  ++count;
}

// simdjson reports faults in the text by exceptions, which Read catches.
class Reader {
 public:
  Reader(absl::string_view binary, inference::ModelInferRequest& request)
      : binary_(binary), request_(request) {}

  absl::StatusOr<BinaryOutputs> Read(absl::string_view text) {
    text_ = simdjson::padded_string(text.data(), text.size());
    try {
      document_ = parser_.iterate(text_);
      // First, so that a request with a wrong tensor still names its sequence.
      for (const bool tensors : {false, true}) {
        document_.rewind();
        for (json::field field : document_.get_object())
          INLAY_RETURN_IF_ERROR(ReadField(field, tensors));
      }
      if (!document_.current_location().error())
        return Invalid("the body has more after its JSON, at ",
                       Position(simdjson::SUCCESS),
                       "; with binary tensors, send "
                       "Inference-Header-Content-Length");
    } catch (const simdjson::simdjson_error& error) {
      return Invalid("cannot read ", place_, ", at ", Position(error.error()),
                     ": ", error.what());
    }
    if (!binary_.empty())
      return Invalid("the body has ", binary_.size(),
                     " bytes that no input's binary_data_size counts");
    return outputs_;
  }

 private:
  // It lasts until the document is rewound.
  static absl::string_view KeyOf(json::field& field) {
    const std::string_view key = field.unescaped_key();
    return {key.data(), key.size()};
  }

  static std::string Text(json::value value) {
    return std::string(std::string_view(value.get_string()));
  }

  std::string Position(simdjson::error_code error) {
    return PositionOf(error, text_, document_);
  }

  absl::Status Count() { return CheckEntries(++entries_); }

  // Unknown keys are skipped.
  absl::Status ReadField(json::field field, bool tensors) {
    const absl::string_view key = KeyOf(field);
    if (tensors != (key == "inputs" || key == "outputs"))
      return absl::OkStatus();
    place_ = Quote(key) + (tensors               ? " as a list of objects"
                           : key == "id"         ? " as a string"
                           : key == "parameters" ? " as an object"
                                                 : "");
    json::value value = field.value();
    if (value.is_null()) return absl::OkStatus();
    if (key == "id") {
      request_.set_id(Text(value));
    } else if (key == "parameters") {
      INLAY_RETURN_IF_ERROR(
          ReadParameters(value, *request_.mutable_parameters()));
      INLAY_ASSIGN_OR_RETURN(const auto binary,
                             Flag(request_.parameters(), "binary_data_output"));
      outputs_.by_default = binary.value_or(false);
    } else if (tensors) {
      for (json::object tensor : value.get_array()) {
        INLAY_RETURN_IF_ERROR(Count());
        INLAY_RETURN_IF_ERROR(key == "inputs" ? ReadInput(tensor)
                                              : ReadOutput(tensor));
      }
    }
    return absl::OkStatus();
  }

  static absl::StatusOr<std::optional<bool>> Flag(const Parameters& parameters,
                                                  const char* name) {
    const auto found = parameters.find(name);
    if (found == parameters.end()) return std::nullopt;
    if (found->second.has_bool_param()) return found->second.bool_param();
    return Invalid("expected the parameter ", Quote(name), " to be a boolean");
  }

  absl::Status ReadParameters(json::value object, Parameters& parameters) {
    if (object.is_null()) return absl::OkStatus();
    for (json::field field : object.get_object()) {
      INLAY_RETURN_IF_ERROR(Count());
      inference::InferParameter& parameter =
          parameters[std::string(std::string_view(field.unescaped_key()))];
      json::value value = field.value();
      const json::json_type type = value.type();
      if (type == json::json_type::boolean) {
        parameter.set_bool_param(value.get_bool());
      } else if (type == json::json_type::string) {
        parameter.set_string_param(Text(value));
      } else if (type == json::json_type::number) {
        if (const std::optional<uint64_t> number = Integer<uint64_t>(value))
          parameter.set_uint64_param(*number);
      }
    }
    return absl::OkStatus();
  }

  absl::Status ReadOutput(json::object object) {
    auto& output = *request_.add_outputs();
    for (json::field field : object) {
      const std::string_view key = field.unescaped_key();
      if (key == "name") output.set_name(Text(field.value()));
      if (key == "parameters")
        INLAY_RETURN_IF_ERROR(
            ReadParameters(field.value(), *output.mutable_parameters()));
    }
    INLAY_ASSIGN_OR_RETURN(const auto binary,
                           Flag(output.parameters(), "binary_data"));
    if (binary) outputs_.by_name[output.name()] = *binary;
    return absl::OkStatus();
  }

  absl::Status ReadInput(json::object object) {
    Input& input = *request_.add_inputs();
    const std::string position =
        absl::StrCat("input ", request_.inputs_size() - 1);
    bool has_data = false;
    for (json::field field : object) {
      const absl::string_view key = KeyOf(field);
      place_ =
          absl::StrCat(Quote(key), " of ", position,
                       key == "shape" ? " as a list of integers"
                       : key == "name" || key == "datatype" ? " as a string"
                                                            : "");
      has_data |= key == "data";
      if (key == "name") input.set_name(Text(field.value()));
      if (key == "datatype") input.set_datatype(Text(field.value()));
      if (key == "parameters")
        INLAY_RETURN_IF_ERROR(
            ReadParameters(field.value(), *input.mutable_parameters()));
      if (key != "shape") continue;
      for (json::value size : field.value().get_array()) {
        if (input.shape_size() == kMaxRank)
          return Invalid(position, " has over ", kMaxRank, " axes");
        input.add_shape(Number<int64_t>(size));
      }
    }
    if (input.parameters().contains(kRegionName)) {
      if (!has_data && !input.parameters().contains("binary_data_size"))
        return absl::OkStatus();
      return Invalid("input ", Quote(input.name()),
                     " has both data and shared memory");
    }
    std::string& raw = *request_.add_raw_input_contents();
    const absl::Status status =
        has_data ? ReadData(object, input, raw) : TakeBinary(input, raw);
    return status.ok() ? status
                       : Annotate(status, "input " + Quote(input.name()));
  }

  // In a second pass, since the datatype may follow the data.
  absl::Status ReadData(json::object object, const Input& input,
                        std::string& raw) {
    if (input.parameters().contains("binary_data_size"))
      return Invalid("it has both data and binary_data_size");
    const std::optional<DataType> type = TypeFromWireName(input.datatype());
    if (!type) return absl::OkStatus();  // The service says what it should be.
    INLAY_RETURN_IF_ERROR(CheckedByteSize(*type, input.shape()).status());
    int64_t count = 0;
    object.reset().value();
    try {
      for (json::field field : object) {
        if (std::string_view(field.unescaped_key()) != "data") continue;
        if (field.value().is_null()) break;
        const auto append = [&]<typename T>(const T&) {
          AppendElements<T>(field.value(), 0, raw, count);
        };
        if (*type == DataType::kString) {
          append(std::string());
        } else {
          VisitType(*type, append);
        }
      }
    } catch (const simdjson::simdjson_error& error) {
      return Invalid("expected a value of ", input.datatype(), " at index ",
                     count, " of its data, at ", Position(error.error()), ": ",
                     error.what());
    }
    if (count == ElementCount(input.shape())) return absl::OkStatus();
    return Invalid("expected ", ElementCount(input.shape()),
                   " values for shape ", ShapeString(input.shape()), ", got ",
                   count);
  }

  absl::Status TakeBinary(const Input& input, std::string& raw) {
    const auto found = input.parameters().find("binary_data_size");
    if (found == input.parameters().end() || !found->second.has_uint64_param())
      return Invalid(
          "expected data, or a whole number as its binary_data_size");
    const uint64_t size = found->second.uint64_param();
    if (size > binary_.size())
      return Invalid("its binary_data_size is ", size, ", but the body has ",
                     binary_.size(), " bytes left");
    raw.assign(binary_.data(), size);
    binary_.remove_prefix(size);
    return absl::OkStatus();
  }

  simdjson::padded_string text_;
  json::parser parser_;
  json::document document_;
  absl::string_view binary_;  // What no input has taken yet.
  inference::ModelInferRequest& request_;
  BinaryOutputs outputs_;
  std::string place_ = "the body as a JSON object";
  int entries_ = 0;
};

}  // namespace

absl::StatusOr<BinaryOutputs> ReadInferBody(
    absl::string_view json, absl::string_view binary,
    inference::ModelInferRequest& request) {
  INLAY_ASSIGN_OR_RETURN(json, WithoutByteOrderMark(json));
  return Reader(binary, request).Read(json);
}

absl::StatusOr<BinaryOutputs> ReadBareBody(
    std::string body, const ClientSignature& signature,
    inference::ModelInferRequest& request) {
  const std::vector<TensorSpec>& specs = signature.inputs.specs;
  Shape shape = specs.size() == 1 ? SizesOf(specs[0]) : Shape();
  if (signature.batched && !shape.empty()) shape[0] = 1;
  if (specs.size() != 1 || std::ranges::count(shape, Dim::kAny) > 1)
    return Invalid(
        "a body with no JSON needs a model with one input, of at most one open "
        "axis");
  if (specs[0].type == DataType::kString) {
    // As in Triton, the body is one string, with no length before it.
    std::ranges::replace(shape, Dim::kAny, 1);
    AppendString(std::exchange(body, {}), body);
  } else if (const auto open = std::ranges::find(shape, Dim::kAny);
             open != shape.end()) {
    *open = 1;
    INLAY_ASSIGN_OR_RETURN(const int64_t each,
                           CheckedByteSize(specs[0].type, shape));
    *open = std::ssize(body) / std::max<int64_t>(each, 1);
  }
  Input& input = *request.add_inputs();
  input.set_name(specs[0].name);
  input.set_datatype(WireName(specs[0].type));
  input.mutable_shape()->Add(shape.begin(), shape.end());
  request.add_raw_input_contents(std::move(body));
  return BinaryOutputs{.by_default = true};
}

}  // namespace inlay::kserve
