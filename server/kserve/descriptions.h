// The replies that describe the server and its models, over any transport.
// An empty version is the newest.
#ifndef SERVER_KSERVE_DESCRIPTIONS_H_
#define SERVER_KSERVE_DESCRIPTIONS_H_

#include <string>

#include "absl/status/statusor.h"
#include "proto/inference.pb.h"
#include "server/service/service.h"

namespace inlay::kserve {

inference::ServerMetadataResponse DescribeServer(Service& service);

absl::StatusOr<inference::ModelMetadataResponse> DescribeModel(
    Service& service, const std::string& name, const std::string& version);

absl::StatusOr<inference::ModelConfigResponse> DescribeConfig(
    Service& service, const std::string& name, const std::string& version);

// Here an empty name or version means all that are served.
absl::StatusOr<inference::ModelStatisticsResponse> DescribeStatistics(
    Service& service, const std::string& name, const std::string& version);

// It may read the folder of models.
inference::RepositoryIndexResponse DescribeIndex(Service& service,
                                                 bool only_ready);

// Blocks while the profile is taken.
absl::StatusOr<inference::ModelProfileResponse> DescribeProfile(
    Service& service, const inference::ModelProfileRequest& request,
    const std::stop_token& stop);

}  // namespace inlay::kserve

#endif  // SERVER_KSERVE_DESCRIPTIONS_H_
