// The calls for settings, as HTTP's JSON.
#ifndef SERVER_KSERVE_SETTINGS_JSON_H_
#define SERVER_KSERVE_SETTINGS_JSON_H_

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "absl/status/statusor.h"
#include "server/http/message.h"
#include "server/service/service.h"

namespace inlay::kserve {

// `changes` is an object. `model` may be empty.
absl::StatusOr<HttpReply> TraceSettingAsJson(Service& service,
                                             const std::string& model,
                                             const nlohmann::json& changes);
absl::StatusOr<HttpReply> LogSettingsAsJson(Service& service,
                                            const nlohmann::json& changes);

}  // namespace inlay::kserve

#endif  // SERVER_KSERVE_SETTINGS_JSON_H_
