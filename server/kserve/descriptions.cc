#include "server/kserve/descriptions.h"

#include <chrono>
#include <cmath>
#include <numeric>

#include "engine/tensor/status.h"
#include "proto/wire.h"
#include "server/base/text.h"
#include "server/base/version.h"

namespace inlay::kserve {
namespace {

void EncodeSpec(const TensorSpec& spec,
                inference::ModelMetadataResponse::TensorMetadata& metadata) {
  metadata.set_name(spec.name);
  metadata.set_datatype(WireName(spec.type));
  for (const int64_t size : SizesOf(spec)) metadata.add_shape(size);
  for (const std::string& label : spec.labels)
    metadata.add_labels(ValidUtf8(label));
}

void EncodeStatistics(const Model& model, inference::ModelStatistics& message) {
  const Statistics::Totals totals = model.statistics.totals();
  message.set_name(model.name);
  message.set_version(model.version);
  message.set_last_inference(totals.last.time_since_epoch() /
                             std::chrono::milliseconds(1));
  message.set_inference_count(totals.items);
  message.set_execution_count(std::llround(totals.runs));
  const auto set = [](inference::StatisticDuration* phase, int64_t count,
                      RequestTimes::Time time) {
    phase->set_count(count);
    phase->set_ns(time.count());
  };
  inference::InferStatistics& phases = *message.mutable_inference_stats();
  set(phases.mutable_success(), totals.successes, totals.times.total());
  set(phases.mutable_fail(),
      std::reduce(totals.failures.begin(), totals.failures.end()),
      totals.failure_time);
  set(phases.mutable_queue(), totals.successes, totals.times.queue);
  set(phases.mutable_compute_input(), totals.successes, totals.times.input);
  set(phases.mutable_compute_infer(), totals.successes, totals.times.infer);
  set(phases.mutable_compute_output(), totals.successes, totals.times.output);
  set(phases.mutable_cache_hit(), 0, {});
  set(phases.mutable_cache_miss(), 0, {});
}

void EncodeProfile(const ModelProfile& profile,
                   inference::ModelProfileResponse::Model& message) {
  message.set_name(profile.name);
  message.set_version(profile.version);
  message.set_runs(profile.totals.runs);
  for (const CommandTotal& total : profile.totals.commands) {
    auto& command = *message.add_commands();
    command.set_segment(total.segment);
    command.set_index(total.index);
    command.set_kind(total.command.kind);
    command.set_node(ValidUtf8(total.command.node));
    command.set_ns(total.time.count());
    command.set_flops(total.flops);
    command.set_detail(total.command.detail);
    command.set_reason(total.command.reason);
    command.set_largest_flops(total.command.flops);
    command.set_largest_bytes_copied(total.command.bytes_copied);
  }
}

}  // namespace

inference::ServerMetadataResponse DescribeServer(Service& service) {
  inference::ServerMetadataResponse response;
  response.set_name(service.policies().tritons_words ? "triton" : kServerName);
  response.set_version(ServerVersion());
  for (const char* name :
       {"binary_tensor_data", "classification", "logging",
        "model_configuration", "model_repository", "schedule_policy",
        "sequence", "statistics", "trace"})
    response.add_extensions(name);
  if (service.shared_memory().is_allowed())
    response.add_extensions("system_shared_memory");
  return response;
}

absl::StatusOr<inference::ModelMetadataResponse> DescribeModel(
    Service& service, const std::string& name, const std::string& version) {
  INLAY_ASSIGN_OR_RETURN(const ModelHandle model,
                         service.repository().Find(name, version));
  inference::ModelMetadataResponse response;
  response.set_name(model->name);
  for (const std::string& served : service.repository().VersionsOf(name))
    response.add_versions(served);
  response.set_platform(model->platform);
  for (const TensorSpec& spec : model->signature.inputs.specs)
    EncodeSpec(spec, *response.add_inputs());
  for (const TensorSpec& spec : model->signature.outputs.specs)
    EncodeSpec(spec, *response.add_outputs());
  return response;
}

absl::StatusOr<inference::ModelConfigResponse> DescribeConfig(
    Service& service, const std::string& name, const std::string& version) {
  INLAY_ASSIGN_OR_RETURN(const ModelHandle model,
                         service.repository().Find(name, version));
  inference::ModelConfigResponse response;
  *response.mutable_config() = *model->config;
  return response;
}

absl::StatusOr<inference::ModelStatisticsResponse> DescribeStatistics(
    Service& service, const std::string& name, const std::string& version) {
  if (!name.empty())
    INLAY_RETURN_IF_ERROR(service.repository().Find(name, version).status());
  inference::ModelStatisticsResponse response;
  for (const auto& [listed, model] : service.repository().Index()) {
    if (!name.empty() && listed != name) continue;
    for (const auto& [number, status] : model.versions) {
      if (status.model && (version.empty() || version == status.model->version))
        EncodeStatistics(*status.model, *response.add_model_stats());
    }
  }
  return response;
}

inference::RepositoryIndexResponse DescribeIndex(Service& service,
                                                 bool only_ready) {
  service.loader().RefreshIndex();
  inference::RepositoryIndexResponse response;
  for (const auto& [name, model] : service.repository().Index()) {
    for (const auto& [number, version] : model.versions) {
      if (only_ready && !version.model) continue;
      auto& entry = *response.add_models();
      entry.set_name(name);
      entry.set_version(absl::StrCat(number));
      entry.set_state(version.state());
      entry.set_reason(version.reason);
    }
  }
  return response;
}

absl::StatusOr<inference::ModelProfileResponse> DescribeProfile(
    Service& service, const inference::ModelProfileRequest& request,
    const std::stop_token& stop) {
  INLAY_ASSIGN_OR_RETURN(
      const ModelHandle model,
      service.repository().Find(request.name(), request.version()));
  const auto start = std::chrono::steady_clock::now();
  INLAY_ASSIGN_OR_RETURN(const std::vector<ModelProfile> profiles,
                         service.Profile(model, request.seconds(), stop));
  inference::ModelProfileResponse response;
  response.set_seconds(
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start)
          .count());
  for (const ModelProfile& profile : profiles)
    EncodeProfile(profile, *response.add_models());
  return response;
}

}  // namespace inlay::kserve
