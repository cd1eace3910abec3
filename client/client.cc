#include "inlay/client.h"

#include <utility>

#include "client/connection.h"
#include "client/sequence_stream.h"
#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"
#include "proto/wire.h"

namespace inlay {
namespace {

using Stub = Connection::Stub;

absl::StatusOr<DataType> DecodeType(const std::string& tensor,
                                    const std::string& datatype) {
  if (const auto type = TypeFromWireName(datatype)) return *type;
  return Unsupported("tensor ", Quote(tensor), " has datatype ", datatype,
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
    specs.push_back({tensor.name(),
                     type,
                     std::move(dims),
                     {tensor.labels().begin(), tensor.labels().end()}});
  }
  return specs;
}

absl::StatusOr<inference::ModelInferRequest> EncodeRequest(
    const std::string& model, absl::Span<const NamedTensor> inputs,
    absl::Span<const std::string> outputs, const std::string& version) {
  inference::ModelInferRequest request;
  request.set_model_name(model);
  request.set_model_version(version);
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

// The tensors share ownership of the reply.
absl::StatusOr<std::vector<NamedTensor>> DecodeOutputs(
    absl::StatusOr<inference::ModelInferResponse> reply) {
  INLAY_RETURN_IF_ERROR(reply.status());
  const auto response =
      std::make_shared<const inference::ModelInferResponse>(*std::move(reply));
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
          absl::StrCat("the reply's output ", Quote(output.name()),
                       " is malformed: ", tensor.status().message()));
    }
    outputs.push_back({output.name(), *std::move(tensor)});
  }
  return outputs;
}

}  // namespace

Client::Client(const std::string& address, const ClientOptions& options)
    : connection_(std::make_unique<Connection>(address, options)) {}
Client::Client(Client&&) noexcept = default;
Client& Client::operator=(Client&&) noexcept = default;
Client::~Client() = default;

absl::StatusOr<bool> Client::IsServerReady(const CallOptions& options) const {
  INLAY_ASSIGN_OR_RETURN(
      const auto response,
      connection_->Call(&Stub::ServerReady, {}, options.timeout));
  return response.ready();
}

absl::StatusOr<bool> Client::IsModelReady(
    const std::string& model, const ModelCallOptions& options) const {
  inference::ModelReadyRequest request;
  request.set_name(model);
  request.set_version(options.version);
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
    const std::string& model, const ModelCallOptions& options) const {
  inference::ModelMetadataRequest request;
  request.set_name(model);
  request.set_version(options.version);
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

absl::StatusOr<std::vector<ModelState>> Client::ListModels(
    const CallOptions& options) const {
  INLAY_ASSIGN_OR_RETURN(
      const auto response,
      connection_->Call(&Stub::RepositoryIndex, {}, options.timeout));
  std::vector<ModelState> models;
  for (const auto& model : response.models()) {
    models.push_back(
        {model.name(), model.version(), model.state(), model.reason()});
  }
  return models;
}

absl::StatusOr<std::vector<NamedTensor>> Client::Infer(
    const std::string& model, absl::Span<const NamedTensor> inputs,
    const InferOptions& options) const {
  INLAY_ASSIGN_OR_RETURN(
      const auto request,
      EncodeRequest(model, inputs, options.outputs, options.version));
  return DecodeOutputs(
      connection_->Call(&Stub::ModelInfer, request, options.timeout));
}

absl::Status Client::InferAsync(
    const std::string& model, absl::Span<const NamedTensor> inputs,
    std::function<void(absl::StatusOr<std::vector<NamedTensor>>)> done,
    const InferOptions& options) const {
  INLAY_ASSIGN_OR_RETURN(
      const auto request,
      EncodeRequest(model, inputs, options.outputs, options.version));
  return connection_->Start(request, options.timeout,
                            [done = std::move(done)](auto reply) {
                              done(DecodeOutputs(std::move(reply)));
                            });
}

absl::Status Client::InferStream(
    const std::string& model, absl::Span<const NamedTensor> inputs,
    const std::function<void(const std::vector<NamedTensor>&)>& on_reply,
    const StreamOptions& options) const {
  INLAY_ASSIGN_OR_RETURN(
      auto request,
      EncodeRequest(model, inputs, options.outputs, options.version));
  for (const auto& [name, value] : options.parameters) {
    inference::InferParameter& parameter =
        (*request.mutable_parameters())[name];
    if (const auto* flag = std::get_if<bool>(&value))
      parameter.set_bool_param(*flag);
    if (const auto* whole = std::get_if<int64_t>(&value))
      parameter.set_int64_param(*whole);
    if (const auto* real = std::get_if<double>(&value))
      parameter.set_double_param(*real);
  }
  grpc::ClientContext context;
  INLAY_RETURN_IF_ERROR(connection_->Prepare(context, options.timeout));
  // An error then comes with its status code.
  context.AddMetadata("triton_grpc_error", "true");
  const auto call = connection_->stub()->ModelStreamInfer(&context);
  call->WriteLast(request, {});
  absl::Status status;
  for (inference::ModelStreamInferResponse reply;
       status.ok() && call->Read(&reply);) {
    const absl::StatusOr<std::vector<NamedTensor>> outputs =
        reply.error_message().empty()
            ? DecodeOutputs(std::move(*reply.mutable_infer_response()))
            : absl::UnknownError(reply.error_message());
    if (outputs.ok()) on_reply(*outputs);
    status = outputs.status();
  }
  if (!status.ok()) context.TryCancel();
  status.Update(StatusOf(call->Finish()));
  return status;
}

absl::StatusOr<RemoteSequence> Client::StartSequence(
    const std::string& model, const SequenceOptions& options) const {
  auto stream =
      std::make_unique<SequenceStream>(connection_->stub(), model, options);
  INLAY_RETURN_IF_ERROR(connection_->Prepare(stream->context(), std::nullopt));
  return RemoteSequence(std::move(stream));
}

RemoteSequence::RemoteSequence(std::unique_ptr<SequenceStream> stream)
    : stream_(std::move(stream)) {}
RemoteSequence::RemoteSequence(RemoteSequence&&) noexcept = default;
RemoteSequence& RemoteSequence::operator=(RemoteSequence&&) noexcept = default;
RemoteSequence::~RemoteSequence() = default;

absl::StatusOr<std::vector<NamedTensor>> RemoteSequence::Infer(
    absl::Span<const NamedTensor> inputs, const StepOptions& options) {
  return DecodeOutputs(
      stream_->Step(EncodeRequest(stream_->model(), inputs, options.outputs,
                                  stream_->version()),
                    options));
}

}  // namespace inlay
