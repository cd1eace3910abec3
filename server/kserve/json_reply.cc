#include "server/kserve/json_reply.h"

#include <nlohmann/json.hpp>

namespace inlay::kserve {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using OrderedJson = nlohmann::ordered_json;

std::string Dump(const OrderedJson& json) {
  return json.dump(-1, ' ', false, OrderedJson::error_handler_t::replace);
}

OrderedJson ToJson(const Message& message);

// `index` counts only if the field is repeated.
OrderedJson ToJson(const Message& message, const FieldDescriptor* field,
                   int index) {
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

OrderedJson ListOrMap(const Message& message, const FieldDescriptor* field) {
  OrderedJson items =
      field->is_map() ? OrderedJson::object() : OrderedJson::array();
  for (int i = 0; i < message.GetReflection()->FieldSize(message, field); ++i) {
    OrderedJson item = ToJson(message, field, i);
    if (!field->is_map()) {
      items.push_back(std::move(item));
      continue;
    }
    const OrderedJson key = item["key"];
    items[key.is_string() ? key.get<std::string>() : key.dump()] =
        item.value("value", OrderedJson::object());
  }
  return items;
}

OrderedJson ToJson(const Message& message) {
  OrderedJson object = OrderedJson::object();
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const FieldDescriptor* field = message.GetDescriptor()->field(i);
    if (field->has_presence() &&
        !message.GetReflection()->HasField(message, field))
      continue;
    // Inlay's own are left out unless they say something.
    constexpr int kFirstOwnField = 100;
    if (field->number() >= kFirstOwnField && field->is_repeated() &&
        message.GetReflection()->FieldSize(message, field) == 0)
      continue;
    object[std::string(field->name())] = field->is_repeated()
                                             ? ListOrMap(message, field)
                                             : ToJson(message, field, 0);
  }
  return object;
}

}  // namespace

HttpReply JsonReply(const Message& message) {
  return {.body = Dump(ToJson(message))};
}

HttpReply JsonReply(const inference::RepositoryIndexResponse& index) {
  return {.body = Dump(ToJson(index)["models"])};
}

}  // namespace inlay::kserve
