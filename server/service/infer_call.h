// One inference request, as an API presents it to the service.
#ifndef SERVER_SERVICE_INFER_CALL_H_
#define SERVER_SERVICE_INFER_CALL_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "inlay/tensor.h"
#include "server/admission/client_account.h"
#include "server/model/model.h"
#include "server/model/parameters.h"
#include "server/model/servable.h"
#include "server/tracing/request_record.h"

namespace inlay {

// Describes what has been written to AllocateOutput's memory.
struct ReplyOutput {
  absl::string_view name;
  DataType type;
  Shape shape;
};

// Where a call's replies go, other than the last.
class ReplyStream {
 public:
  virtual ~ReplyStream() = default;

  // Like InferCall::Succeed, but the call goes on, and its outputs are
  // allocated anew. `when_sent` is as for Invocation::Emit.
  virtual void SendPartial(const Model& model,
                           absl::Span<const ReplyOutput> outputs,
                           ReplyHold hold, Invocation::Resume when_sent) = 0;
};

// The service calls Succeed or Fail exactly once, and touches the call no more
// after that. Until then the API keeps it alive. The calls come from any
// thread, but one at a time.
class InferCall {
 public:
  virtual ~InferCall() = default;

  virtual const std::string& model_name() const = 0;
  virtual const std::string& model_version() const = 0;
  virtual const std::string& id() const = 0;
  virtual std::chrono::steady_clock::time_point deadline() const = 0;
  // If the API has found the model already, and relies on that very one.
  virtual ModelHandle TakeModel() { return nullptr; }
  // Its name, which chooses between a model's two servables.
  virtual absl::string_view first_input() const { return ""; }

  virtual RequestRecord& record() = 0;
  virtual const std::shared_ptr<ClientAccount>& client() const = 0;
  // Its place among replies that are sent in order.
  virtual int64_t turn() const { return TransferBudget::kAnyTurn; }

  // The memory that the request holds.
  virtual int64_t bytes() const = 0;

  // The transport requests the stop when the client has gone. Fail may then be
  // called from within that request.
  virtual std::stop_token stop() const = 0;

  virtual absl::StatusOr<RequestParameters> Parameters() const = 0;
  // Known even if the other parameters are wrong.
  virtual SequenceId sequence_id() const = 0;

  // The outputs that the client asked for, in its order. None means all.
  virtual absl::StatusOr<std::vector<RequestedOutput>> RequestedOutputs()
      const = 0;

  // Runs on the pool. The tensors may refer to the request's own memory.
  virtual absl::StatusOr<std::vector<NamedTensor>> DecodeInputs(
      absl::Span<const TensorSpec> specs) const = 0;

  // Memory inside the reply for its output number `position`, aligned for every
  // element type. Called once for each position, in any order.
  virtual absl::StatusOr<void*> AllocateOutput(size_t position,
                                               size_t bytes) = 0;

  // Frees them, so that they can be allocated again.
  virtual void FreeOutputs() = 0;

  // Null unless it can send more than one reply.
  virtual ReplyStream* stream() { return nullptr; }

  // Told before Succeed, by a model that reads text.
  virtual void NoteUsage(const Usage& /*usage*/) {}

  // The last step that can fail, before the request counts as a success.
  // `outputs` are in the reply's order.
  virtual absl::Status Complete(const Model& /*model*/,
                                absl::Span<const ReplyOutput> /*outputs*/) {
    return absl::OkStatus();
  }

  virtual void Succeed(const Model& model,
                       absl::Span<const ReplyOutput> outputs,
                       ReplyHold hold) = 0;
  virtual void Fail(const absl::Status& status) = 0;

  // From Service::Await. With one, it is admitted even if the server is
  // stopping.
  Admission::Permit awaited;
};

}  // namespace inlay

#endif  // SERVER_SERVICE_INFER_CALL_H_
