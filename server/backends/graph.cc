#include "server/backends/graph.h"

#include <cstddef>
#include <utility>

#include "engine/run/job.h"
#include "engine/run/run_options.h"
#include "engine/tensor/buffer.h"
#include "engine/tensor/status.h"
#include "server/backends/job_options.h"
#include "server/base/log.h"
#include "server/base/runtime.h"

namespace inlay {
namespace {

// One invocation, in the engine's queue. Deletes itself when it ends.
class GraphJob final : public Job {
 public:
  // `shown` counts the outputs before the hidden ones.
  GraphJob(Invocation& call, const HiddenTensors& hidden, size_t shown)
      : call_(call), hidden_(hidden), shown_(shown) {
    options_.is_small = call.is_small();
    options_.wants_output = [this](int output) {
      return !IsHidden(output) && call_.wants_output(output);
    };
    options_.allocate_output = [this](int output, size_t bytes) {
      return Allocate(output, bytes);
    };
  }

  const RunOptions& options() const { return options_; }

 private:
  absl::StatusOr<absl::Span<const NamedTensor>> Begin() override {
    INLAY_ASSIGN_OR_RETURN(const auto given, call_.Begin());
    if (hidden_.inputs.empty()) return given;
    inputs_ = hidden_.inputs;
    inputs_.insert(inputs_.end(), given.begin(), given.end());
    return inputs_;
  }

  bool IsHidden(size_t output) const {
    return output >= shown_ && output < shown_ + hidden_.outputs;
  }

  void* Allocate(int output, size_t bytes) {
    if (!IsHidden(output))
      return call_.AllocateOutput(output, bytes).value_or(nullptr);
    Buffer& buffer = unread_.emplace_back();
    return buffer.Reserve(static_cast<int64_t>(bytes)).ok() ? buffer.data()
                                                            : nullptr;
  }

  void End(absl::StatusOr<std::vector<Tensor>> outputs,
           int batch_size) override {
    if (!outputs.ok()) {
      outputs = NameMemoryFlag(outputs.status());
    } else {
      outputs->resize(outputs->size() - hidden_.outputs);
    }
    Invocation& call = call_;
    delete this;
    call.End(std::move(outputs), batch_size);
  }

  Invocation& call_;
  const HiddenTensors& hidden_;
  const size_t shown_;
  std::vector<NamedTensor> inputs_;
  std::vector<Buffer> unread_;
  RunOptions options_ = OptionsFor(call_, {.preparing = "decode"});
};

Signature ShownSignature(const Session& session, const HiddenTensors& hidden) {
  Signature signature{.inputs = session.inputs(),
                      .outputs = session.outputs(),
                      .initial_state = session.initial_state(),
                      .optional_inputs = session.optional_inputs()};
  signature.inputs.resize(signature.inputs.size() - hidden.inputs.size());
  signature.outputs.resize(signature.outputs.size() - hidden.outputs);
  return signature;
}

class GraphServable final : public SessionServable {
 public:
  GraphServable(const std::shared_ptr<const Session>& session,
                HiddenTensors hidden)
      : SessionServable(session, ShownSignature(*session, hidden)),
        hidden_(std::move(hidden)) {}

  void Submit(Invocation& call) const override {
    auto* job = new GraphJob(call, hidden_, signature().outputs.size());
    session().Submit(*job, job->options());
  }

 private:
  const HiddenTensors hidden_;
};

bool IsGraphFile(const std::string& path) {
  return Session::PlatformOf(path) != nullptr;
}

absl::StatusOr<Loaded> LoadGraph(const ModelSource& source) {
  ReadOptions options = {.fil = source.settings.fil,
                         .is_onnx = source.config.backend.starts_with("onnx")};
  for (const DeclaredTensor& input : source.config.inputs)
    options.given_inputs.push_back(input.name);
  INLAY_ASSIGN_OR_RETURN(auto session,
                         LoadSession(source, source.path, options));
  const char* platform =
      source.settings.fil ? "fil" : Session::PlatformOf(source.path);
  // Otherwise only a file of trees may have any name.
  if (platform == nullptr && options.is_onnx) platform = "onnx_onnxv1";
  return Loaded{.platform = platform != nullptr ? platform : "trees",
                .servable = ServeTensors(std::move(session))};
}

constexpr absl::string_view kGraphConfigNames[] = {
    "onnxruntime", "onnxruntime_onnx", "onnx_onnxv1",
    "tflite",      "tensorflow_lite",  "mnn",
    "fil",         "lightgbm",         "xgboost",
    "trees",       "openvino"};

}  // namespace

absl::StatusOr<std::shared_ptr<const Session>> LoadSession(
    const ModelSource& source, const std::string& path,
    const ReadOptions& options) {
  const Precision precision = source.settings.precision;
  if (Runtime::PrecisionFor(precision) != precision)
    Log(LogLevel::kWarning, "bf16 needs AVX512-BF16, so a model runs in f32",
        {{"model", source.name}});
  FileStamps read;
  auto session = Session::Load(path, source.runtime, precision, &read, options);
  source.other_files.merge(read);
  if (!session.ok()) return NameMemoryFlag(session.status());
  if ((*session)->precompiled())
    Log(LogLevel::kInfo, "found a model in the compile cache",
        {{"model", source.name}});
  return *std::move(session);
}

std::unique_ptr<Servable> ServeTensors(std::shared_ptr<const Session> session,
                                       HiddenTensors hidden) {
  return std::make_unique<GraphServable>(std::move(session), std::move(hidden));
}

extern const Backend kGraphBackend = {.takes_file = IsGraphFile,
                                      .config_names = kGraphConfigNames,
                                      .load = LoadGraph};

}  // namespace inlay
