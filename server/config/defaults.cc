// The settings that Triton adds to a config, and that its clients may read.
#include <filesystem>

#include "server/config/sections.h"

namespace inlay {

void AddTritonsDefaults(const std::string& file,
                        inference::ModelConfig& config) {
  if (!config.has_version_policy())
    config.mutable_version_policy()->mutable_latest()->set_num_versions(1);
  if (config.has_ensemble_scheduling()) return;
  if (config.backend().empty()) {
    config.set_backend(config.platform().starts_with("onnx")
                           ? "onnxruntime"
                           : config.platform());
  }
  if (config.default_model_filename().empty())
    config.set_default_model_filename(std::filesystem::path(file).filename());
  if (config.instance_group().empty()) {
    inference::ModelInstanceGroup& group = *config.add_instance_group();
    group.set_name(config.name());
    group.set_kind(inference::ModelInstanceGroup::KIND_CPU);
    group.set_count(1);
  }
}

}  // namespace inlay
