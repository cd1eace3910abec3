#include "client/connection.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/support/channel_arguments.h>

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "proto/wire.h"

namespace inlay {
namespace {

std::shared_ptr<grpc::Channel> Connect(const std::string& address,
                                       const std::optional<ClientTls>& tls) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxMessageBytes);
  return grpc::CreateCustomChannel(
      address,
      tls ? grpc::SslCredentials({.pem_root_certs = tls->authorities,
                                  .pem_private_key = tls->key,
                                  .pem_cert_chain = tls->certificate})
          : grpc::InsecureChannelCredentials(),
      arguments);
}

}  // namespace

struct Connection::Pending {
  grpc::ClientContext context;
  std::unique_ptr<
      grpc::ClientAsyncResponseReader<inference::ModelInferResponse>>
      reader;
  inference::ModelInferResponse response;
  grpc::Status result;
  OnReply on_reply;
};

Connection::Connection(const std::string& address, const ClientOptions& options)
    : address_(address),
      token_(options.token),
      stub_(inference::GRPCInferenceService::NewStub(
          Connect(address, options.tls))) {}

Connection::~Connection() {
  std::unique_lock lock(mutex_);
  idle_.wait(lock, [this] { return pending_ == 0; });
  replies_.Shutdown();
}

absl::Status Connection::Start(const inference::ModelInferRequest& request,
                               const Timeout& timeout, OnReply on_reply) {
  auto owner = std::make_unique<Pending>();
  Pending& call = *owner;
  INLAY_RETURN_IF_ERROR(Prepare(call.context, timeout));
  {
    const std::lock_guard lock(mutex_);
    ++pending_;
    if (!receiver_.joinable()) receiver_ = std::jthread([this] { Receive(); });
  }
  call.on_reply = std::move(on_reply);
  call.reader = stub_->AsyncModelInfer(&call.context, request, &replies_);
  call.reader->Finish(&call.response, &call.result, owner.release());
  return absl::OkStatus();
}

void Connection::Receive() {
  void* tag = nullptr;
  for (bool ok = false; replies_.Next(&tag, &ok);) {
    std::unique_ptr<Pending> call(static_cast<Pending*>(tag));
    if (call->result.ok()) {
      call->on_reply(std::move(call->response));
    } else {
      call->on_reply(FromGrpc(call->result));
    }
    call.reset();
    const std::lock_guard lock(mutex_);
    if (--pending_ == 0) idle_.notify_all();
  }
}

absl::Status Connection::Prepare(grpc::ClientContext& context,
                                 const Timeout& timeout) const {
  if (address_.starts_with("http://") || address_.starts_with("https://")) {
    return Invalid("expected HOST:PORT with no scheme, got ", address_);
  }
  // gRPC aborts on a header that it cannot send.
  if (!std::ranges::all_of(token_, absl::ascii_isgraph)) {
    return Invalid("expected a token of printable ASCII, with no spaces");
  }
  if (!token_.empty()) context.AddMetadata("authorization", "Bearer " + token_);
  if (timeout) {
    context.set_deadline(
        gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC),
                     gpr_time_from_millis(timeout->count(), GPR_TIMESPAN)));
  }
  return absl::OkStatus();
}

absl::Status Connection::FromGrpc(const grpc::Status& result) const {
  absl::Status status(static_cast<absl::StatusCode>(result.error_code()),
                      result.error_message());
  if (absl::IsUnavailable(status) &&
      absl::EndsWith(status.message(), "Socket closed")) {
    status = absl::UnavailableError(
        absl::StrCat(status.message(),
                     " (does the server want TLS, or a client certificate?)"));
  }
  if (absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status)) {
    return Annotate(status, absl::StrCat("no answer from ", address_));
  }
  return status;
}

}  // namespace inlay
