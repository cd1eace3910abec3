// The stream that carries one sequence's requests.
#ifndef CLIENT_SEQUENCE_STREAM_H_
#define CLIENT_SEQUENCE_STREAM_H_

#include <memory>
#include <string>

#include <grpcpp/client_context.h>
#include <grpcpp/completion_queue.h>
#include "absl/status/statusor.h"
#include "client/connection.h"
#include "inlay/client.h"

namespace inlay {

class SequenceStream {
 public:
  SequenceStream(std::shared_ptr<Connection::Stub> stub, std::string model,
                 SequenceOptions options);
  ~SequenceStream();

  // To be prepared before the first step.
  grpc::ClientContext& context() { return context_; }
  const std::string& model() const { return model_; }
  const std::string& version() const { return options_.version; }

  // Adds the sequence's parameters to `request`. An error ends the sequence.
  absl::StatusOr<inference::ModelInferResponse> Step(
      absl::StatusOr<inference::ModelInferRequest> request,
      const StepOptions& options);

 private:
  absl::StatusOr<inference::ModelInferResponse> Exchange(
      const inference::ModelInferRequest& request, gpr_timespec deadline);
  // Whether the one operation in progress succeeds. The deadline cancels it.
  bool Await(gpr_timespec deadline);
  // Ends the call, and returns its status.
  absl::Status Close();

  const std::shared_ptr<Connection::Stub> stub_;
  const std::string model_;
  SequenceOptions options_;
  grpc::CompletionQueue events_;
  grpc::ClientContext context_;
  // Null before the first step, and after Close.
  std::unique_ptr<grpc::ClientAsyncReaderWriter<
      inference::ModelInferRequest, inference::ModelStreamInferResponse>>
      call_;
  bool timed_out_ = false;
  absl::Status ended_;
};

}  // namespace inlay

#endif  // CLIENT_SEQUENCE_STREAM_H_
