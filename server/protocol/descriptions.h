// The replies that describe the server and its models, over any transport.
// An empty version is the newest.
#ifndef SERVER_PROTOCOL_DESCRIPTIONS_H_
#define SERVER_PROTOCOL_DESCRIPTIONS_H_

#include <string>

#include "absl/status/statusor.h"
#include "proto/inference.pb.h"
#include "server/repository.h"
#include "server/service.h"

namespace inlay {

inference::ServerMetadataResponse DescribeServer();

absl::StatusOr<inference::ModelMetadataResponse> DescribeModel(
    const Repository& repository, const std::string& name,
    const std::string& version);

absl::StatusOr<inference::ModelConfigResponse> DescribeConfig(
    const Repository& repository, const std::string& name,
    const std::string& version);

// Here an empty name or version means all that are served.
absl::StatusOr<inference::ModelStatisticsResponse> DescribeStatistics(
    const Repository& repository, const std::string& name,
    const std::string& version);

// It may read the folder of models.
inference::RepositoryIndexResponse DescribeIndex(Service& service,
                                                 bool only_ready);

}  // namespace inlay

#endif  // SERVER_PROTOCOL_DESCRIPTIONS_H_
