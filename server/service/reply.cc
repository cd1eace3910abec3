#include "server/service/reply.h"

#include <algorithm>
#include <utility>

#include "engine/tensor/status.h"
#include "server/base/names.h"
#include "server/model/top_k.h"

namespace inlay {

Reply::Reply(Model::Interface model, InferCall& call)
    : signature_(model.signature),
      result_count_(model.servable.signature().outputs.size()),
      call_(call),
      lease_(call.client(), TransferBudget::Use::kReply, call.turn()) {}

absl::Status Reply::Select() {
  const std::vector<TensorSpec>& specs = signature_.outputs.specs;
  INLAY_ASSIGN_OR_RETURN(const auto requested, call_.RequestedOutputs());
  for (size_t output = 0; requested.empty() && output < specs.size(); ++output)
    choices_.push_back({.output = output});
  for (const auto& [name, top_k] : requested) {
    INLAY_ASSIGN_OR_RETURN(const size_t output,
                           FindTensor(specs, name, "output"));
    if (std::ranges::count(choices_, output, &Choice::output) != 0) {
      return Invalid("output ", Quote(name), " is requested twice");
    }
    choices_.push_back({.output = output, .top_k = top_k});
  }
  return absl::OkStatus();
}

bool Reply::IsSelected(size_t output) const {
  return std::ranges::any_of(choices_, [&](const Choice& choice) {
    return BindingOf(choice).index == output;
  });
}

absl::StatusOr<void*> Reply::Allocate(size_t output, size_t bytes) {
  Want(static_cast<int64_t>(bytes));
  if (lacks_room() && !lease_.TryResize(wanted_)) {
    if (!restarted_)
      return absl::ResourceExhaustedError("the reply has no room");
    wanted_ -= static_cast<int64_t>(bytes);  // Accept counts its copy.
    return AllocateScratch(bytes);
  }
  for (size_t position = 0; position < choices_.size(); ++position) {
    Choice& choice = choices_[position];
    if (BindingOf(choice).index != output || choice.top_k > 0) continue;
    INLAY_ASSIGN_OR_RETURN(void* memory, AllocateInReply(position, bytes));
    choice.in_place.emplace(static_cast<const char*>(memory), bytes);
    return memory;
  }
  return AllocateScratch(bytes);
}

absl::StatusOr<void*> Reply::AllocateScratch(size_t bytes) {
  INLAY_ASSIGN_OR_RETURN(Buffer buffer,
                         Buffer::Allocate(std::max<int64_t>(bytes, 1)));
  return scratch_.emplace_back(std::move(buffer)).data();
}

void Reply::AwaitRoom(absl::AnyInvocable<void(bool)> then) {
  call_.FreeOutputs();
  scratch_.clear();
  for (Choice& choice : choices_) choice.in_place.reset();
  lease_.Resize(0);
  lease_.Await(std::exchange(wanted_, 0), call_.stop(), std::move(then));
}

absl::Status Reply::Accept(std::vector<Tensor> results) {
  if (results.size() < result_count_) {
    return absl::InternalError(absl::StrCat("expected ", result_count_,
                                            " outputs of the model, got ",
                                            results.size()));
  }
  results_ = std::move(results);
  for (const Choice& choice : choices_) {
    const Tensor& result = results_[BindingOf(choice).index];
    if (!choice.in_place) {
      if (choice.top_k == 0) Want(result.byte_size());
    } else if (result.byte_size() != std::ssize(*choice.in_place) ||
               (result.size() > 0 &&
                result.data<char>() != choice.in_place->data())) {
      return absl::InternalError(absl::StrCat(
          "output ", Quote(signature_.outputs.specs[choice.output].name),
          " is not in the memory that was allocated for it"));
    }
  }
  return absl::OkStatus();
}

bool Reply::CanFinishNow() {
  // Either takes at most about a millisecond.
  constexpr int64_t kBriefElements = 256 << 10;
  constexpr int64_t kBriefBytes = 256 << 10;
  int64_t elements = 0;
  int64_t bytes = 0;
  for (const Choice& choice : choices_) {
    if (choice.in_place) continue;
    const Binding& binding = BindingOf(choice);
    // If it fails, so will Finish.
    const absl::StatusOr<Tensor> tensor =
        signature_.ToClient(choice.output, results_[binding.index]);
    if (!tensor.ok()) continue;
    elements += tensor->size();
    if (choice.top_k > 0)
      bytes +=
          TopKBytes(*tensor, signature_.batched, choice.top_k, binding.labels);
  }
  Want(bytes);
  return elements <= kBriefElements && bytes <= kBriefBytes &&
         lease_.TryResize(wanted_);
}

void Reply::AwaitRoomToFinish(absl::AnyInvocable<void(bool)> then) {
  lease_.Await(wanted_, call_.stop(), std::move(then));
}

absl::Status Reply::Finish() {
  outputs_.reserve(choices_.size());
  for (const Choice& choice : choices_) {
    const std::string& name = signature_.outputs.specs[choice.output].name;
    const Binding& binding = BindingOf(choice);
    INLAY_ASSIGN_OR_RETURN(
        const Tensor tensor,
        signature_.ToClient(choice.output, results_[binding.index]));
    if (choice.top_k > 0) {
      INLAY_ASSIGN_OR_RETURN(
          const TopK best,
          SelectTopK(tensor, signature_.batched, choice.top_k, binding.labels));
      INLAY_RETURN_IF_ERROR(CopyIn(best.bytes));
      outputs_.push_back(
          {.name = name, .type = DataType::kString, .shape = best.shape});
      continue;
    }
    if (!choice.in_place)
      INLAY_RETURN_IF_ERROR(CopyIn(
          {tensor.data<char>(), static_cast<size_t>(tensor.byte_size())}));
    outputs_.push_back(
        {.name = name, .type = tensor.type(), .shape = tensor.shape()});
  }
  return absl::OkStatus();
}

TransferBudget::Lease Reply::TakeLease() {
  results_.clear();
  scratch_.clear();
  lease_.Resize(sent_);
  return std::move(lease_);
}

void Reply::Restart() {
  lease_ = {call_.client(), TransferBudget::Use::kReply, call_.turn()};
  for (Choice& choice : choices_) choice.in_place.reset();
  outputs_.clear();
  wanted_ = sent_ = 0;
  restarted_ = true;
}

void Reply::Want(int64_t bytes) {
  if (wanted_ == 0) wanted_ = sent_ = std::ssize(call_.id());  // It is echoed.
  wanted_ += bytes;
}

// As the output that Finish has reached.
absl::Status Reply::CopyIn(absl::string_view bytes) {
  INLAY_ASSIGN_OR_RETURN(void* memory,
                         AllocateInReply(outputs_.size(), bytes.size()));
  std::ranges::copy(bytes, static_cast<char*>(memory));
  return absl::OkStatus();
}

absl::StatusOr<void*> Reply::AllocateInReply(size_t position, size_t bytes) {
  sent_ += static_cast<int64_t>(bytes);
  return call_.AllocateOutput(position, bytes);
}

}  // namespace inlay
