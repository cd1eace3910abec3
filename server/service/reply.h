// Turns a servable's results into the outputs that its client asked for.
#ifndef SERVER_SERVICE_REPLY_H_
#define SERVER_SERVICE_REPLY_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/tensor/buffer.h"
#include "server/model/model.h"
#include "server/service/infer_call.h"

namespace inlay {

// Its memory is leased before it is allocated. Its methods are called in order.
class Reply {
 public:
  // The model and the call must outlive this.
  Reply(Model::Interface model, InferCall& call);

  // Reads which outputs are wanted.
  absl::Status Select();
  bool IsSelected(size_t output) const;  // Among the servable's.

  // For one of the servable's outputs: the reply's own memory if it is sent as
  // it is, and otherwise scratch. A reply after the first, whose request cannot
  // begin again, gets scratch if there is no room, and waits to be copied.
  absl::StatusOr<void*> Allocate(size_t output, size_t bytes);

  // Whether that failed only because the client's account has no room yet.
  bool lacks_room() const { return wanted_ > lease_.bytes(); }

  // That it has leased.
  int64_t bytes() const { return lease_.bytes(); }

  // Frees the outputs, and waits for room to allocate them again. `then` is as
  // for Lease::Await.
  void AwaitRoom(absl::AnyInvocable<void(bool)> then);

  // Takes the servable's results. Fails if there are too few, or if one is
  // not the memory that it was allocated in the reply. The others will be
  // copied.
  absl::Status Accept(std::vector<Tensor> results);
  const std::vector<Tensor>& results() const { return results_; }

  // The memory that those take, once they are in the reply.
  int64_t wanted() const { return wanted_; }

  // Leases what Finish needs. Returns whether Finish will be brief; if not,
  // call AwaitRoomToFinish first.
  bool CanFinishNow();
  void AwaitRoomToFinish(absl::AnyInvocable<void(bool)> then);

  absl::Status Finish();

  const std::vector<ReplyOutput>& outputs() const { return outputs_; }

  // Frees the results and the scratch. The lease holds the rest.
  TransferBudget::Lease TakeLease();

  // After that, begins another reply with the same choice of outputs.
  void Restart();

 private:
  struct Choice {
    size_t output;  // Among those that clients see.
    int64_t top_k = 0;
    // Its memory, if it was allocated in the reply.
    std::optional<absl::Span<const char>> in_place;
  };

  const Binding& BindingOf(const Choice& choice) const {
    return signature_.outputs.bindings[choice.output];
  }
  void Want(int64_t bytes);
  absl::StatusOr<void*> AllocateScratch(size_t bytes);
  absl::Status CopyIn(absl::string_view bytes);
  absl::StatusOr<void*> AllocateInReply(size_t position, size_t bytes);

  const ClientSignature& signature_;
  const size_t result_count_;
  InferCall& call_;
  TransferBudget::Lease lease_;
  std::vector<Choice> choices_;
  std::vector<Buffer> scratch_;
  std::vector<Tensor> results_;
  std::vector<ReplyOutput> outputs_;
  int64_t wanted_ = 0;  // For the outputs so far, scratch included.
  int64_t sent_ = 0;    // Of those, in the reply.
  bool restarted_ = false;
};

}  // namespace inlay

#endif  // SERVER_SERVICE_REPLY_H_
