#include "server/kserve/settings_json.h"

#include <nlohmann/json.hpp>

#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"
#include "server/kserve/settings.h"

namespace inlay::kserve {
namespace {

// Returns false unless it is a string or a number.
bool AddTraceValue(const nlohmann::json& value,
                   inference::TraceValues& values) {
  if (!value.is_string() && !value.is_number()) return false;
  values.add_value(value.is_string() ? value.get<std::string>() : value.dump());
  return true;
}

}  // namespace

absl::StatusOr<HttpReply> TraceSettingAsJson(Service& service,
                                             const std::string& model,
                                             const nlohmann::json& changes) {
  inference::TraceSettingRequest request;
  request.set_model_name(model);
  for (const auto& [name, value] : changes.items()) {
    inference::TraceValues& values = (*request.mutable_settings())[name];
    // Null has no elements, and a lone value is its own.
    for (const nlohmann::json& element : value) {
      if (value.is_object() || !AddTraceValue(element, values))
        return Invalid("setting ", Quote(name),
                       ": expected a string, a list of strings, or null");
    }
  }
  INLAY_ASSIGN_OR_RETURN(const auto response, TraceSetting(service, request));
  nlohmann::json body;
  for (const auto& [name, values] : response.settings())
    body[name] = values.value(0);
  body["trace_level"] = nlohmann::json::array({body["trace_level"]});
  return HttpReply{.body = body.dump()};
}

absl::StatusOr<HttpReply> LogSettingsAsJson(Service& service,
                                            const nlohmann::json& changes) {
  inference::LogSettingsRequest request;
  for (const auto& [name, value] : changes.items()) {
    inference::LogValue& setting = (*request.mutable_settings())[name];
    if (value.is_boolean()) {
      setting.set_bool_param(value.get<bool>());
    } else if (value.is_number_unsigned() && value <= UINT32_MAX) {
      setting.set_uint32_param(value.get<uint32_t>());
    } else if (value.is_string()) {
      setting.set_string_param(value.get<std::string>());
    } else if (!value.is_null()) {
      return Invalid(
          "setting ", Quote(name),
          ": expected a boolean, a whole number from 0, or a string");
    }
  }
  INLAY_ASSIGN_OR_RETURN(const auto response, LogSettings(service, request));
  nlohmann::json body;
  for (const auto& [name, value] : response.settings()) {
    if (value.has_bool_param()) body[name] = value.bool_param();
    if (value.has_uint32_param()) body[name] = value.uint32_param();
    if (value.has_string_param()) body[name] = value.string_param();
  }
  return HttpReply{.body = body.dump()};
}

}  // namespace inlay::kserve
