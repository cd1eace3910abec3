#include "client/sequence_stream.h"

#include <random>
#include <utility>

#include "engine/tensor/status.h"

namespace inlay {
namespace {

uint64_t RandomId() {
  std::random_device device;
  return std::uniform_int_distribution<uint64_t>(1, INT64_MAX)(device);
}

}  // namespace

SequenceStream::SequenceStream(std::shared_ptr<Connection::Stub> stub,
                               std::string model, SequenceOptions options)
    : stub_(std::move(stub)),
      model_(std::move(model)),
      options_(std::move(options)) {
  if (options_.id == 0) options_.id = RandomId();
  // An error then comes with its status code.
  context_.AddMetadata("triton_grpc_error", "true");
}

SequenceStream::~SequenceStream() {
  context_.TryCancel();
  Close().IgnoreError();
}

absl::StatusOr<inference::ModelInferResponse> SequenceStream::Step(
    absl::StatusOr<inference::ModelInferRequest> request,
    const StepOptions& options) {
  INLAY_RETURN_IF_ERROR(ended_);
  if (request.ok()) {
    auto& parameters = *request->mutable_parameters();
    parameters["sequence_id"].set_uint64_param(options_.id);
    parameters["sequence_start"].set_bool_param(call_ == nullptr);
    parameters["sequence_end"].set_bool_param(options.last);
  }
  absl::StatusOr<inference::ModelInferResponse> reply =
      request.ok() ? Exchange(*request, DeadlineAfter(options.timeout))
                   : request.status();
  if (reply.ok() && !options.last) return reply;
  ended_ = absl::FailedPreconditionError(
      absl::StrCat("the sequence has ended", reply.ok() ? "" : ": ",
                   reply.status().message()));
  context_.TryCancel();
  Close().IgnoreError();
  return reply;
}

absl::StatusOr<inference::ModelInferResponse> SequenceStream::Exchange(
    const inference::ModelInferRequest& request, gpr_timespec deadline) {
  if (call_ == nullptr) {
    call_ = stub_->AsyncModelStreamInfer(&context_, &events_, this);
    if (!Await(deadline)) return Close();
  }
  call_->Write(request, this);
  if (!Await(deadline)) return Close();
  inference::ModelStreamInferResponse reply;
  call_->Read(&reply, this);
  if (!Await(deadline)) return Close();
  if (!reply.error_message().empty())
    return absl::UnknownError(reply.error_message());
  return std::move(*reply.mutable_infer_response());
}

bool SequenceStream::Await(gpr_timespec deadline) {
  void* tag = nullptr;
  bool ok = false;
  if (events_.AsyncNext(&tag, &ok, deadline) ==
      grpc::CompletionQueue::GOT_EVENT)
    return ok;
  timed_out_ = true;
  context_.TryCancel();
  events_.Next(&tag, &ok);
  return false;
}

absl::Status SequenceStream::Close() {
  grpc::Status status;
  if (call_ != nullptr) {
    call_->Finish(&status, this);
    Await(DeadlineAfter(std::nullopt));
    call_.reset();
  }
  if (timed_out_)
    return absl::DeadlineExceededError("the step's timeout passed");
  if (status.ok()) return absl::UnavailableError("the server ended the stream");
  return StatusOf(status);
}

}  // namespace inlay
