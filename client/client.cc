#include "client/client.h"

#include <grpcpp/client_context.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/support/channel_arguments.h>

#include <utility>

#include "engine/tensor/status.h"
#include "proto/inference.grpc.pb.h"
#include "proto/wire.h"

namespace inlay {
namespace {

using Stub = inference::GRPCInferenceService::Stub;
using Timeout = std::optional<std::chrono::milliseconds>;

absl::StatusOr<DataType> DecodeType(const std::string& tensor,
                                    const std::string& datatype) {
  if (const auto type = TypeFromWireName(datatype)) return *type;
  return Unsupported("tensor \"", tensor, "\" has datatype ", datatype,
                     ", which this client does not support");
}

absl::StatusOr<std::vector<TensorSpec>> DecodeSpecs(
    const google::protobuf::RepeatedPtrField<
        inference::ModelMetadataResponse::TensorMetadata>& tensors) {
  std::vector<TensorSpec> specs;
  for (const auto& tensor : tensors) {
    INLAY_ASSIGN_OR_RETURN(const DataType type,
                           DecodeType(tensor.name(), tensor.datatype()));
    std::vector<Dim> dims;
    for (const int64_t size : tensor.shape()) dims.push_back({.size = size});
    specs.push_back({tensor.name(), type, std::move(dims)});
  }
  return specs;
}

absl::StatusOr<inference::ModelInferRequest> EncodeRequest(
    const std::string& model, absl::Span<const NamedTensor> inputs,
    absl::Span<const std::string> outputs) {
  inference::ModelInferRequest request;
  request.set_model_name(model);
  for (const std::string& name : outputs) request.add_outputs()->set_name(name);
  // An upper bound on a raw entry's tag and length.
  constexpr size_t kEntryOverhead = 6;
  size_t raw_bytes = 0;
  for (const auto& [name, tensor] : inputs) {
    auto& input = *request.add_inputs();
    input.set_name(name);
    input.set_datatype(WireName(tensor.type()));
    input.mutable_shape()->Add(tensor.shape().begin(), tensor.shape().end());
    raw_bytes += tensor.byte_size() + kEntryOverhead;
  }
  INLAY_RETURN_IF_ERROR(
      CheckMessageSize("request", request.ByteSizeLong() + raw_bytes));
  for (const auto& [name, tensor] : inputs) {
    request.add_raw_input_contents(tensor.data<char>(), tensor.byte_size());
  }
  return request;
}

// The tensors share ownership of `response`.
absl::StatusOr<std::vector<NamedTensor>> DecodeOutputs(
    const std::shared_ptr<const inference::ModelInferResponse>& response) {
  if (response->raw_output_contents_size() != response->outputs_size()) {
    return Unsupported("the reply has ", response->outputs_size(),
                       " outputs but ", response->raw_output_contents_size(),
                       " raw tensors; this client reads only raw replies");
  }
  std::vector<NamedTensor> outputs;
  for (int i = 0; i < response->outputs_size(); ++i) {
    const auto& output = response->outputs(i);
    INLAY_ASSIGN_OR_RETURN(const DataType type,
                           DecodeType(output.name(), output.datatype()));
    absl::StatusOr<Tensor> tensor = WrapRaw(
        type, output.shape(), response->raw_output_contents(i), response);
    if (!tensor.ok()) {
      return absl::InternalError(
          absl::StrCat("the reply's output \"", output.name(),
                       "\" is malformed: ", tensor.status().message()));
    }
    outputs.push_back({output.name(), *std::move(tensor)});
  }
  return outputs;
}

}  // namespace

class Client::Connection {
 public:
  explicit Connection(const std::string& address) : address_(address) {
    grpc::ChannelArguments arguments;
    arguments.SetMaxReceiveMessageSize(kMaxMessageBytes);
    stub_ = inference::GRPCInferenceService::NewStub(grpc::CreateCustomChannel(
        address, grpc::InsecureChannelCredentials(), arguments));
  }

  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(
      grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                   Response*),
      const Request& request, const Timeout& timeout) const {
    if (address_.starts_with("http://") || address_.starts_with("https://")) {
      return absl::InvalidArgumentError(
          absl::StrCat("expected HOST:PORT with no scheme, got ", address_));
    }
    grpc::ClientContext context;
    if (timeout) {
      context.set_deadline(
          gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC),
                       gpr_time_from_millis(timeout->count(), GPR_TIMESPAN)));
    }
    Response response;
    const grpc::Status result = (*stub_.*method)(&context, request, &response);
    if (result.ok()) return response;
    const absl::Status status(
        static_cast<absl::StatusCode>(result.error_code()),
        result.error_message());
    if (absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status)) {
      return Annotate(status, absl::StrCat("no answer from ", address_));
    }
    return status;
  }

 private:
  std::string address_;
  std::unique_ptr<Stub> stub_;
};

Client::Client(const std::string& address)
    : connection_(std::make_unique<Connection>(address)) {}
Client::Client(Client&&) noexcept = default;
Client& Client::operator=(Client&&) noexcept = default;
Client::~Client() = default;

absl::StatusOr<bool> Client::IsServerReady(const CallOptions& options) const {
  INLAY_ASSIGN_OR_RETURN(
      const auto response,
      connection_->Call(&Stub::ServerReady, {}, options.timeout));
  return response.ready();
}

absl::StatusOr<bool> Client::IsModelReady(const std::string& model,
                                          const CallOptions& options) const {
  inference::ModelReadyRequest request;
  request.set_name(model);
  INLAY_ASSIGN_OR_RETURN(
      const auto response,
      connection_->Call(&Stub::ModelReady, request, options.timeout));
  return response.ready();
}

absl::StatusOr<ServerInfo> Client::DescribeServer(
    const CallOptions& options) const {
  INLAY_ASSIGN_OR_RETURN(
      const auto response,
      connection_->Call(&Stub::ServerMetadata, {}, options.timeout));
  return ServerInfo{response.name(), response.version()};
}

absl::StatusOr<ModelInfo> Client::DescribeModel(
    const std::string& model, const CallOptions& options) const {
  inference::ModelMetadataRequest request;
  request.set_name(model);
  INLAY_ASSIGN_OR_RETURN(
      const auto response,
      connection_->Call(&Stub::ModelMetadata, request, options.timeout));
  ModelInfo info{
      .name = response.name(),
      .versions = {response.versions().begin(), response.versions().end()}};
  INLAY_ASSIGN_OR_RETURN(info.inputs, DecodeSpecs(response.inputs()));
  INLAY_ASSIGN_OR_RETURN(info.outputs, DecodeSpecs(response.outputs()));
  return info;
}

absl::StatusOr<std::vector<NamedTensor>> Client::Infer(
    const std::string& model, absl::Span<const NamedTensor> inputs,
    const InferOptions& options) const {
  INLAY_ASSIGN_OR_RETURN(const auto request,
                         EncodeRequest(model, inputs, options.outputs));
  INLAY_ASSIGN_OR_RETURN(
      auto response,
      connection_->Call(&Stub::ModelInfer, request, options.timeout));
  return DecodeOutputs(
      std::make_shared<inference::ModelInferResponse>(std::move(response)));
}

}  // namespace inlay
