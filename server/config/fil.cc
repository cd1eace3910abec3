#include "server/config/fil.h"

#include <algorithm>
#include <utility>

#include "absl/strings/numbers.h"
#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"

namespace inlay {
namespace {

constexpr std::pair<absl::string_view, const char*> kFilFileNames[] = {
    {"lightgbm", "model.txt"},
    {"xgboost", "xgboost.model"},
    {"xgboost_json", "xgboost.json"},
    {"xgboost_ubj", "xgboost.ubj"}};

bool IsFil(const inference::ModelConfig& config) {
  return config.backend() == "fil" || config.platform() == "fil";
}

std::string ParameterOf(const inference::ModelConfig& config, const char* key,
                        const char* otherwise) {
  const auto found = config.parameters().find(key);
  return found != config.parameters().end() ? found->second.string_value()
                                            : otherwise;
}

absl::StatusOr<bool> FlagParameter(const inference::ModelConfig& config,
                                   const char* key) {
  const std::string text = ParameterOf(config, key, "false");
  bool flag = false;
  if (absl::SimpleAtob(text, &flag)) return flag;
  return Invalid("expected ", key, " to be true or false, got ", Quote(text));
}

}  // namespace

absl::StatusOr<std::optional<FilOptions>> ReadFilOptions(
    const inference::ModelConfig& config) {
  if (!IsFil(config)) return std::nullopt;
  const std::string type = ParameterOf(config, "model_type", "");
  if (!type.empty() && FilFileName(config).empty()) {
    return Unsupported("the model_type ", Quote(type),
                       " is not supported; expected lightgbm, xgboost, "
                       "xgboost_json or xgboost_ubj, "
                       "or export the model to ONNX");
  }
  FilOptions options;
  // The second is its older name.
  INLAY_ASSIGN_OR_RETURN(
      options.classifies,
      FlagParameter(config, config.parameters().contains("is_classifier")
                                ? "is_classifier"
                                : "output_class"));
  INLAY_ASSIGN_OR_RETURN(options.gives_probabilities,
                         FlagParameter(config, "predict_proba"));
  const std::string threshold = ParameterOf(config, "threshold", "0.5");
  if (!absl::SimpleAtof(threshold, &options.threshold))
    return Invalid("expected the threshold to be a number, got ",
                   Quote(threshold));
  for (const inference::ModelOutput& output : config.output()) {
    const bool has_columns =
        output.dims_size() > (config.max_batch_size() > 0 ? 0 : 1);
    if (has_columns)
      options.width = std::max<int64_t>(*output.dims().rbegin(), 0);
  }
  return options;
}

std::string FilFileName(const inference::ModelConfig& config) {
  if (!IsFil(config)) return "";
  const std::string type = ParameterOf(config, "model_type", "");
  for (const auto& [known, file] : kFilFileNames) {
    if (known == type) return file;
  }
  return "";
}

bool IsFilParameter(const std::string& key) {
  return key == "is_classifier" || key == "model_type" ||
         key == "output_class" || key == "predict_proba" || key == "threshold";
}

}  // namespace inlay
