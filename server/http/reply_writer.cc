#include "server/http/reply_writer.h"

#include <charconv>
#include <cmath>
#include <cstring>
#include <type_traits>

#include <nlohmann/json.hpp>
#include "engine/tensor/status.h"
#include "engine/tensor/types.h"
#include "proto/wire.h"
#include "server/names.h"

namespace inlay {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using Json = nlohmann::ordered_json;

// As text they take about 200 MB.
constexpr int64_t kMaxJsonValues = 16'000'000;

std::string Dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Json ToJson(const Message& message);

// `index` counts only if the field is repeated.
Json ToJson(const Message& message, const FieldDescriptor* field, int index) {
  const google::protobuf::Reflection& from = *message.GetReflection();
#define INLAY_GET(Type)                                                 \
  (field->is_repeated() ? from.GetRepeated##Type(message, field, index) \
                        : from.Get##Type(message, field))
  // clang-format off
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_BOOL: return INLAY_GET(Bool);
    case FieldDescriptor::CPPTYPE_INT32: return INLAY_GET(Int32);
    case FieldDescriptor::CPPTYPE_INT64: return INLAY_GET(Int64);
    case FieldDescriptor::CPPTYPE_UINT32: return INLAY_GET(UInt32);
    case FieldDescriptor::CPPTYPE_UINT64: return INLAY_GET(UInt64);
    case FieldDescriptor::CPPTYPE_FLOAT: return INLAY_GET(Float);
    case FieldDescriptor::CPPTYPE_DOUBLE: return INLAY_GET(Double);
    case FieldDescriptor::CPPTYPE_STRING: return INLAY_GET(String);
    case FieldDescriptor::CPPTYPE_ENUM: return std::string(INLAY_GET(Enum)->name());
    case FieldDescriptor::CPPTYPE_MESSAGE: break;
  }
  // clang-format on
  return ToJson(INLAY_GET(Message));
#undef INLAY_GET
}

Json ListOrMap(const Message& message, const FieldDescriptor* field) {
  Json items = field->is_map() ? Json::object() : Json::array();
  for (int i = 0; i < message.GetReflection()->FieldSize(message, field); ++i) {
    Json item = ToJson(message, field, i);
    if (!field->is_map()) {
      items.push_back(std::move(item));
      continue;
    }
    const Json key = item["key"];
    items[key.is_string() ? key.get<std::string>() : key.dump()] =
        item.value("value", Json::object());
  }
  return items;
}

Json ToJson(const Message& message) {
  Json object = Json::object();
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const FieldDescriptor* field = message.GetDescriptor()->field(i);
    if (field->has_presence() &&
        !message.GetReflection()->HasField(message, field))
      continue;
    object[std::string(field->name())] = field->is_repeated()
                                             ? ListOrMap(message, field)
                                             : ToJson(message, field, 0);
  }
  return object;
}

// A float has the fewest digits that give it back. As from Triton and Python,
// the three that JSON lacks are bare words.
template <typename T>
void AppendValue(T value, std::string& text) {
  if constexpr (std::is_class_v<T>) {
    AppendValue(static_cast<float>(value), text);
  } else if constexpr (std::is_same_v<T, bool>) {
    text += value ? "true" : "false";
  } else if (!std::isfinite(value)) {
    text += std::isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity";
  } else {
    char digits[32];
    const absl::string_view number(
        digits, std::to_chars(digits, std::end(digits), value).ptr - digits);
    absl::StrAppend(
        &text, number,
        std::is_floating_point_v<T> && number.find_first_of(".e") == number.npos
            ? ".0"
            : "");
  }
}

// A JSON tree would take four times the memory, and could not hold NaN.
void AppendData(const std::string& datatype, absl::string_view raw,
                std::string& text) {
  text += '[';
  if (const std::optional<DataType> type = TypeFromWireName(datatype)) {
    VisitType(*type, [&]<typename T>(T value) {
      for (size_t at = 0; at < raw.size(); at += sizeof(T), text += ',') {
        std::memcpy(&value, raw.data() + at, sizeof(T));
        AppendValue(value, text);
      }
    });
  } else {
    for (uint32_t length = 0; !raw.empty();
         raw.remove_prefix(sizeof(length) + length), text += ',') {
      std::memcpy(&length, raw.data(), sizeof(length));
      text += Dump(std::string(raw.substr(sizeof(length), length)));
    }
  }
  if (text.back() == ',') text.pop_back();
  text += ']';
}

// The object's text, without the brace that closes it.
std::string Unclosed(const Json& object) {
  std::string text = Dump(object);
  text.pop_back();
  return text;
}

}  // namespace

HttpReply JsonReply(const Message& message) {
  return {.body = Dump(ToJson(message))};
}

HttpReply JsonReply(const inference::RepositoryIndexResponse& index) {
  return {.body = Dump(ToJson(index)["models"])};
}

absl::StatusOr<HttpReply> InferReply(
    const inference::ModelInferResponse& response,
    const BinaryOutputs& binary) {
  Json head = {{"model_name", response.model_name()},
               {"model_version", response.model_version()}};
  if (!response.id().empty()) head["id"] = response.id();
  HttpReply reply{.body = Unclosed(head) + R"(,"outputs":[)"};
  std::vector<const std::string*> tensors;
  size_t tensor_bytes = 0;
  int64_t values = 0;
  for (int i = 0; i < response.outputs_size(); ++i) {
    const auto& output = response.outputs(i);
    const std::string& raw = response.raw_output_contents(i);
    absl::StrAppend(&reply.body, i > 0 ? "," : "",
                    Unclosed({{"name", output.name()},
                              {"datatype", output.datatype()},
                              {"shape", std::vector(output.shape().begin(),
                                                    output.shape().end())}}));
    if (binary.Has(output.name())) {
      absl::StrAppend(&reply.body, R"(,"parameters":{"binary_data_size":)",
                      raw.size(), "}}");
      tensors.push_back(&raw);
      tensor_bytes += raw.size();
      continue;
    }
    if ((values += ElementCount(output.shape())) > kMaxJsonValues) {
      return Invalid("with output ", Quote(output.name()),
                     " the reply is over the limit of ", kMaxJsonValues,
                     " values in JSON; ask for binary_data");
    }
    reply.body += R"(,"data":)";
    AppendData(output.datatype(), raw, reply.body);
    reply.body += '}';
  }
  reply.body += "]}";
  if (tensors.empty()) return reply;
  reply.content_type = "application/octet-stream";
  reply.headers.emplace_back(kJsonLengthHeader,
                             absl::StrCat(reply.body.size()));
  reply.body.reserve(reply.body.size() + tensor_bytes);
  for (const std::string* raw : tensors) reply.body += *raw;
  return reply;
}

}  // namespace inlay
