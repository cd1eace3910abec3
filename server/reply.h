// Turns a run's results into the outputs that its client asked for.
#ifndef SERVER_REPLY_H_
#define SERVER_REPLY_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/tensor/buffer.h"
#include "server/infer_call.h"
#include "server/model.h"

namespace inlay {

// Its methods are called in order.
class Reply {
 public:
  // Both must outlive this.
  Reply(const Model& model, InferCall& call)
      : ports_(model.ports), call_(call) {}

  // Reads which outputs are wanted.
  absl::Status Select();

  // For one of the session's outputs: the reply's own memory if it is sent as
  // it is, and otherwise scratch.
  absl::StatusOr<void*> Allocate(size_t output, size_t bytes);

  absl::Status Finish(const std::vector<Tensor>& results);

  const std::vector<ReplyOutput>& outputs() const { return outputs_; }
  int64_t bytes() const { return bytes_; }

 private:
  struct Choice {
    size_t port;
    int64_t classes = 0;
  };

  absl::StatusOr<void*> AllocateInReply(size_t position, size_t bytes);

  const Ports& ports_;
  InferCall& call_;
  std::vector<Choice> choices_;
  std::vector<Buffer> scratch_;
  std::vector<ReplyOutput> outputs_;
  int64_t bytes_ = 0;
};

}  // namespace inlay

#endif  // SERVER_REPLY_H_
