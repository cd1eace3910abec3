// Triton's calls for the settings of tracing and of the log.
#ifndef SERVER_KSERVE_SETTINGS_H_
#define SERVER_KSERVE_SETTINGS_H_

#include "absl/status/statusor.h"
#include "proto/inference.pb.h"
#include "server/service/service.h"

namespace inlay::kserve {

// Each changes all of the settings that it is given, or none.

absl::StatusOr<inference::TraceSettingResponse> TraceSetting(
    Service& service, const inference::TraceSettingRequest& request);

absl::StatusOr<inference::LogSettingsResponse> LogSettings(
    Service& service, const inference::LogSettingsRequest& request);

}  // namespace inlay::kserve

#endif  // SERVER_KSERVE_SETTINGS_H_
