// A config's model_warmup.
#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <random>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "engine/tensor/buffer.h"
#include "engine/tensor/status.h"
#include "engine/tensor/types.h"
#include "server/base/names.h"
#include "server/config/sections.h"
#include "server/model/servable.h"

namespace inlay {
namespace {

// Floats are from 0 to 1, and the rest are 0 or 1, which suits ids and masks.
// Strings stay empty.
void Randomize(Tensor& tensor) {
  if (tensor.type() == DataType::kString) return;
  std::minstd_rand engine;
  std::uniform_real_distribution<float> unit;
  VisitType(tensor.type(), [&]<typename T>(T) {
    std::generate_n(tensor.mutable_data<T>(), tensor.size(), [&] {
      return static_cast<T>(IsFloat(tensor.type())
                                ? unit(engine)
                                : static_cast<float>(engine() % 2));
    });
  });
}

// A run that the loader waits for, and whose replies are dropped.
class WarmUpInvocation final : public Invocation {
 public:
  explicit WarmUpInvocation(std::vector<NamedTensor> inputs)
      : inputs_(std::move(inputs)) {}

  absl::Status Run(const Servable& servable) {
    servable.Submit(*this);
    while (true) {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [this] { return result_ || when_sent_; });
      if (result_) return *result_;
      Resume resume = std::exchange(when_sent_, nullptr);
      lock.unlock();
      resume(absl::OkStatus());
    }
  }

 private:
  using Clock = std::chrono::steady_clock;

  const RequestParameters& parameters() const override { return parameters_; }
  uint64_t priority() const override { return QueueLevel().priority; }
  Clock::time_point deadline() const override {
    return Clock::time_point::max();
  }
  std::stop_token stop() const override { return {}; }
  bool streams() const override { return true; }

  absl::StatusOr<absl::Span<const NamedTensor>> Begin() override {
    return inputs_;
  }

  absl::StatusOr<void*> AllocateOutput(int /*output*/, size_t bytes) override {
    INLAY_ASSIGN_OR_RETURN(Buffer buffer,
                           Buffer::Allocate(std::max<int64_t>(bytes, 1)));
    return outputs_.emplace_back(std::move(buffer)).data();
  }

  void Emit(Outputs /*partial*/, Resume when_sent) override {
    outputs_.clear();
    const std::lock_guard lock(mutex_);
    when_sent_ = std::move(when_sent);
    changed_.notify_one();
  }

  void End(absl::StatusOr<Outputs> last, int /*batch_size*/) override {
    const std::lock_guard lock(mutex_);
    result_ = last.status();
    changed_.notify_one();
  }

  const std::vector<NamedTensor> inputs_;
  const RequestParameters parameters_;
  std::vector<Buffer> outputs_;

  std::mutex mutex_;
  std::condition_variable changed_;
  Resume when_sent_ ABSL_GUARDED_BY(mutex_);
  std::optional<absl::Status> result_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

// It runs once, whatever its count: there is only a plan to build.
absl::Status WarmUp(const inference::ModelWarmup& sample,
                    const std::string& folder, const Model& model) {
  const ClientSignature& signature = model.signature;
  const auto& rules = model.sequence_rules;
  std::vector<NamedTensor> supplied;
  if (rules) {
    supplied = rules->InitialState();
    INLAY_RETURN_IF_ERROR(
        rules->AddControls({.id = uint64_t{1}, .start = true}, supplied));
  }
  std::optional<int64_t> batch;
  if (signature.batched)
    batch = rules ? 1 : std::max<int64_t>(sample.batch_size(), 1);
  std::vector<NamedTensor> inputs;
  for (const auto& [name, input] : sample.inputs()) {
    if (std::ranges::count(supplied, name, &NamedTensor::name) != 0) continue;
    INLAY_ASSIGN_OR_RETURN(const size_t index,
                           FindTensor(signature.inputs.specs, name, "input"));
    const TensorSpec& spec = signature.inputs.specs[index];
    INLAY_RETURN_IF_ERROR(CheckType(input.data_type(), spec));
    INLAY_ASSIGN_OR_RETURN(const Shape shape, WithBatch(batch, input.dims()));
    INLAY_ASSIGN_OR_RETURN(
        Tensor tensor,
        SampleTensor(spec.type, shape, folder + "/warmup",
                     input.input_data_file(), /*may_be_longer=*/true));
    if (input.random_data()) Randomize(tensor);
    inputs.push_back({name, std::move(tensor)});
  }
  INLAY_RETURN_IF_ERROR(signature.ToModel(inputs).status());
  inputs.insert(inputs.end(), supplied.begin(), supplied.end());
  const std::vector<NamedTensor>& state =
      model.servable->signature().initial_state;
  inputs.insert(inputs.end(), state.begin(), state.end());
  return WarmUpInvocation(std::move(inputs)).Run(*model.servable);
}

}  // namespace inlay
