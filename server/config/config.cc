#include "server/config/config.h"

#include <algorithm>
#include <utility>

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>
#include <google/protobuf/util/json_util.h>
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"
#include "proto/model_config.pb.h"
#include "server/base/text.h"
#include "server/base/text_file.h"
#include "server/config/fil.h"
#include "server/config/sections.h"

namespace inlay {
namespace {

using inference::ModelConfig;
using Names = std::vector<std::string>;

// A config of a thousand tensors has a tenth of this.
constexpr size_t kMaxConfigBytes = 1 << 20;

struct FirstError : google::protobuf::io::ErrorCollector {
#if GOOGLE_PROTOBUF_VERSION >= 4022000
  void RecordError(int line, int column, absl::string_view message) override {
#else
  void AddError(int line, int column, const std::string& message) override {
#endif
    constexpr size_t kMaxBytes = 300;
    status.Update(Invalid("line ", line + 1, ", column ", column + 1, ": ",
                          ValidUtf8(Abridge(message, kMaxBytes))));
  }

  absl::Status status;
};

absl::StatusOr<ModelConfig> ParseFile(const std::string& path) {
  INLAY_ASSIGN_OR_RETURN(const std::string text,
                         ReadText(path, kMaxConfigBytes));
  FirstError error;
  google::protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  ModelConfig config;
  if (!parser.ParseFromString(text, &config))
    error.status.Update(Invalid("it is not a model's config"));
  INLAY_RETURN_IF_ERROR(error.status);
  // The text format takes any bytes in a string, but no client would.
  if (!ModelConfig().ParseFromString(config.SerializeAsString()))
    return Invalid("a string in it is not UTF-8");
  return config;
}

absl::StatusOr<ModelConfig> ParseJson(const std::string& json) {
  constexpr size_t kMaxBytes = 300;
  ModelConfig config;
  const auto parsed =
      google::protobuf::util::JsonStringToMessage(json, &config);
  if (parsed.ok()) return config;
  return Invalid("it is not a model's config in JSON: ",
                 ValidUtf8(Abridge(std::string(parsed.message()), kMaxBytes)));
}

absl::StatusOr<ModelConfig> Parse(const ConfigSource& source) {
  if (source.path.empty()) return ModelConfig();
  INLAY_ASSIGN_OR_RETURN(
      const ModelConfig config,
      source.json.empty() ? ParseFile(source.path) : ParseJson(source.json));
  if (!config.default_model_filename().empty())
    INLAY_RETURN_IF_ERROR(
        PathWithin("", config.default_model_filename()).status());
  if (config.version_policy().has_latest() &&
      config.version_policy().latest().num_versions() == 0)
    return Invalid("version_policy: num_versions is 0");
  if (config.version_policy().has_specific() &&
      config.version_policy().specific().versions().empty())
    return Invalid("version_policy: it names no version");
  return config;
}

Names Chosen(std::initializer_list<std::pair<bool, std::string>> candidates) {
  Names names;
  for (const auto& [chosen, name] : candidates) {
    if (chosen) names.push_back(name);
  }
  return names;
}

Names Refused(const ModelConfig& config,
              absl::Span<const absl::string_view> backend_names) {
  const auto is_foreign = [&](const std::string& name) {
    return !name.empty() && std::ranges::count(backend_names, name) == 0;
  };
  const auto any_tensor = [&](const auto& has) {
    return std::ranges::any_of(config.input(), has) ||
           std::ranges::any_of(config.output(), has);
  };
  return Chosen({
      {is_foreign(config.platform()), "platform " + Quote(config.platform())},
      {is_foreign(config.backend()), "backend " + Quote(config.backend())},
      {!config.runtime().empty(), "runtime"},
      {config.batch_input_size() > 0, "batch_input"},
      {config.batch_output_size() > 0, "batch_output"},
      {std::ranges::any_of(config.input(),
                           &inference::ModelInput::allow_ragged_batch),
       "allow_ragged_batch"},
      {any_tensor([](const auto& tensor) { return tensor.is_shape_tensor(); }),
       "is_shape_tensor"},
      {any_tensor(
           [](const auto& tensor) { return tensor.is_non_linear_format_io(); }),
       "is_non_linear_format_io"},
      {config.model_operations().op_library_filename_size() > 0,
       "model_operations"},
      {config.model_transaction_policy().decoupled(), "decoupled"},
      {config.model_repository_agents().agents_size() > 0,
       "model_repository_agents"},
      {config.sequence_batching().iterative_sequence(), "iterative_sequence"},
  });
}

// Returns false if `key` is no setting of Inlay's.
absl::StatusOr<bool> ApplyParameter(const std::string& key,
                                    const std::string& value,
                                    LoadSettings& settings) {
  if (key == "precision") {
    const Precision usual = settings.precision;
    for (const Precision precision : {Precision::kFloat32, Precision::kBFloat16,
                                      Precision::kInt8, Precision::kInt4}) {
      settings.precision = precision;
      if (absl::EqualsIgnoreCase(value, PrecisionName(precision))) return true;
    }
    settings.precision = usual;
    // Triton leaves a model's parameters to its user.
    if (settings.policies.tritons_configs) return false;
    return Invalid("expected the precision f32, bf16, int8 or int4, got ",
                   Quote(value));
  }
  if (key == "pooling") {
    for (const auto& [name, pooling] : kPoolingNames) {
      settings.folder.pooling = pooling;
      if (absl::EqualsIgnoreCase(value, name)) return true;
    }
    return Invalid("expected the pooling cls, last, max or mean, got ",
                   Quote(value));
  }
  if (key != "onnx_variant") return false;
  settings.folder.onnx_variant = value;
  return true;
}

LevelPolicy PolicyOf(const inference::ModelQueuePolicy& policy,
                     const Policies& server) {
  // A request that Triton would delay is still answered.
  const bool rejects =
      policy.timeout_action() == inference::ModelQueuePolicy::REJECT;
  return {
      .max_waiting = policy.max_queue_size(),
      .timeout =
          Microseconds(rejects ? policy.default_timeout_microseconds() : 0),
      .request_may_set_timeout = rejects && policy.allow_timeout_override() &&
                                 (server.request_may_set_timeout ||
                                  policy.default_timeout_microseconds() > 0)};
}

absl::StatusOr<QueuePolicy> PolicyOf(
    const inference::ModelDynamicBatching& batching, const Policies& server) {
  QueuePolicy queue{
      .levels = batching.priority_levels(),
      .usual = {.request_may_set_timeout = server.request_may_set_timeout}};
  if (queue.levels > 0) {
    queue.default_level = batching.default_priority_level();
    if (queue.default_level < 1 || queue.default_level > queue.levels)
      return Invalid("expected a default_priority_level from 1 to ",
                     queue.levels, ", got ", queue.default_level);
  }
  if (batching.has_default_queue_policy())
    queue.usual = PolicyOf(batching.default_queue_policy(), server);
  // With no levels, all requests share one length.
  if (queue.levels == 0 && queue.usual.max_waiting > 0)
    queue.levels = queue.default_level = 1;
  for (const auto& [level, policy] : batching.priority_queue_policy())
    queue.by_level[level] = PolicyOf(policy, server);
  return queue;
}

}  // namespace

VersionPolicy ReadVersionPolicy(const ConfigSource& source) {
  const absl::StatusOr<ModelConfig> config = Parse(source);
  if (!config.ok()) return {.newest = 0};
  const Declaration declared = DeclarationOf(*config);
  VersionPolicy policy{.file_name = config->default_model_filename(),
                       .steps = declared.steps};
  if (const auto variant = config->parameters().find("onnx_variant");
      variant != config->parameters().end())
    policy.onnx_variant = variant->second.string_value();
  policy.only_prepares = declared.backend == kTokenizerName ||
                         declared.backend == kImagePreprocessorName;
  const bool replaces_python =
      policy.only_prepares && policy.file_name.ends_with(".py");
  if (policy.file_name.empty() || replaces_python) {
    policy.file_name = declared.backend == kTokenizerName ? "tokenizer.json"
                       : declared.backend == kImagePreprocessorName
                           ? "preprocessor_config.json"
                           : FilFileName(*config);
  }
  const inference::ModelVersionPolicy& given = config->version_policy();
  if (given.has_latest())
    policy.newest =
        std::min<uint32_t>(given.latest().num_versions(), INT32_MAX);
  if (given.has_all() || given.has_specific()) policy.newest = 0;
  if (given.has_specific())
    policy.only.emplace(given.specific().versions().begin(),
                        given.specific().versions().end());
  const auto name = [&](const std::string& folder, const std::string& file) {
    if (const auto within = PathWithin(folder, file); within.ok())
      policy.data_files.insert(*within);
  };
  for (const auto& output : config->output()) name("", output.label_filename());
  for (const auto& sample : config->model_warmup()) {
    for (const auto& entry : sample.inputs())
      name("warmup", entry.second.input_data_file());
  }
  for (const auto& state : config->sequence_batching().state()) {
    for (const auto& initial : state.initial_state())
      name("initial_state", initial.data_file());
  }
  return policy;
}

absl::StatusOr<Config> Config::Read(const ConfigSource& source,
                                    const std::string& model_name,
                                    const LoadSettings& flags) {
  INLAY_ASSIGN_OR_RETURN(ModelConfig message, Parse(source));
  if (!message.name().empty() && message.name() != model_name)
    return Invalid("expected the name ", Quote(model_name),
                   ", under which the model is served, got ",
                   Quote(message.name()));
  if (message.max_batch_size() < 0)
    return Invalid("max_batch_size is negative");
  Config config;
  config.settings_ = flags;
  config.declaration_ = DeclarationOf(message);
  INLAY_ASSIGN_OR_RETURN(config.settings_.fil, ReadFilOptions(message));
  for (const auto& [key, value] : message.parameters()) {
    if (config.settings_.fil && IsFilParameter(key)) continue;
    INLAY_ASSIGN_OR_RETURN(
        const bool applied,
        ApplyParameter(key, value.string_value(), config.settings_));
    if (!applied) config.skipped_parameters_.insert(key);
  }
  config.message_ = std::make_shared<ModelConfig>(std::move(message));
  config.folder_ = source.folder;
  return config;
}

absl::Status Config::CheckSupported(
    absl::Span<const absl::string_view> backend_names) const {
  const Names refused = Refused(*message_, backend_names);
  if (refused.empty()) return absl::OkStatus();
  const bool runs_python =
      declaration_.backend == "python" || declaration_.backend == "dali";
  return Unsupported("unsupported settings: ", absl::StrJoin(refused, ", "),
                     runs_python ? kInPlaceOfPython : "");
}

std::string Config::Skipped() const {
  const ModelConfig& config = *message_;
  const inference::ModelDynamicBatching& batching = config.dynamic_batching();
  const std::string parameters = absl::StrCat(
      "parameters (", ValidUtf8(absl::StrJoin(skipped_parameters_, ", ")), ")");
  return absl::StrJoin(
      Chosen({
          {config.instance_group_size() > 0, "instance_group"},
          {config.has_optimization(), "optimization"},
          {!skipped_parameters_.empty(), parameters.c_str()},
          {batching.preferred_batch_size_size() > 0, "preferred_batch_size"},
          {batching.max_queue_delay_microseconds() > 0,
           "max_queue_delay_microseconds"},
          {config.response_cache().enable(), "response_cache"},
          {!config.cc_model_filenames().empty(), "cc_model_filenames"},
          {!config.metric_tags().empty(), "metric_tags"},
          {config.ensemble_scheduling().max_inflight_requests() > 0,
           "max_inflight_requests"},
          {config.has_model_metrics(), "model_metrics"},
      }),
      ", ");
}

absl::Status Config::Apply(Model& model, const std::string& file) const {
  const auto config = std::make_shared<ModelConfig>(*message_);
  config->set_name(model.name);
  if (config->platform().empty()) config->set_platform(model.platform);
  config->clear_response_cache();
  const bool as_triton = settings_.policies.tritons_configs;
  if (as_triton) AddTritonsDefaults(ValidUtf8(file), *config);
  INLAY_ASSIGN_OR_RETURN(
      model.queue_policy,
      PolicyOf(config->dynamic_batching(), settings_.policies));
  if (config->has_sequence_batching()) {
    INLAY_ASSIGN_OR_RETURN(
        model.sequence_rules,
        ReadSequenceRules(*config, model.servable->signature(), folder_,
                          as_triton));
  }
  INLAY_ASSIGN_OR_RETURN(
      model.signature,
      BindSignature(
          *config, folder_, model.servable->signature(), model.sequence_rules,
          // Triton completes the shapes of no other format.
          as_triton && model.platform == "onnx_onnxv1" && !model.alternative));
  if (model.sequence_rules) {  // They are not for text or images.
    model.alternative = nullptr;
    model.text = nullptr;
    model.classifies_images = false;
  }
  if (model.alternative) {
    ModelConfig none;
    INLAY_ASSIGN_OR_RETURN(
        model.alternative_signature,
        BindSignature(none, folder_, model.alternative->signature(), {},
                      /*as_triton=*/false));
  }
  for (const inference::ModelWarmup& sample : config->model_warmup()) {
    const absl::Status warmed = WarmUp(sample, folder_, model);
    if (!warmed.ok())
      return Annotate(warmed, "model_warmup " + Quote(sample.name()));
  }
  KeepOwnState(model);
  model.config = config;
  return absl::OkStatus();
}

}  // namespace inlay
