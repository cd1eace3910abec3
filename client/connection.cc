#include "client/connection.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/support/channel_arguments.h>

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "proto/wire.h"

namespace inlay {
namespace {

// The pauses add up to about two seconds, in which a proxy finds a replica
// gone. A stream has an entry of its own with no policy, and so is never
// retried.
// CANCELLED is for a call that reaches a server just as it closes.
constexpr char kServiceConfig[] = R"({
  "loadBalancingConfig": [{"round_robin": {}}],
  "methodConfig": [
    {"name": [{"service": "inference.GRPCInferenceService", "method": "ModelStreamInfer"}]},
    {"name": [{"service": "inference.GRPCInferenceService"}],
     "retryPolicy": {
       "maxAttempts": $0, "retryableStatusCodes": ["UNAVAILABLE", "CANCELLED"],
       "initialBackoff": "0.05s", "backoffMultiplier": 3, "maxBackoff": "1s"}}]})";
// gRPC would wait up to two minutes before it tried a restarted replica.
constexpr int kMaxReconnectMilliseconds = 1000;
// And half a minute before it looked for new ones, long past the last retry.
constexpr int kLookUpMilliseconds = 500;

// gRPC would say only that it failed to make a channel.
bool IsListOfAddresses(absl::string_view list) {
  return list.find_first_not_of("0123456789.:, ") == list.npos &&
         std::ranges::count(list, ':') == std::ranges::count(list, ',') + 1;
}

std::shared_ptr<grpc::Channel> Connect(const std::string& address,
                                       const ClientOptions& options) {
  const std::optional<ClientTls>& tls = options.tls;
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxMessageBytes);
  arguments.SetServiceConfigJSON(
      absl::Substitute(kServiceConfig, std::clamp(options.attempts, 2, 5)));
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, options.attempts > 1);
  // By default a request of over 256 KiB is not kept for a retry.
  arguments.SetInt(GRPC_ARG_PER_RPC_RETRY_BUFFER_SIZE, kMaxMessageBytes);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS,
                   kMaxReconnectMilliseconds / 10);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS,
                   kMaxReconnectMilliseconds);
  arguments.SetInt(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS,
                   kLookUpMilliseconds);
  const bool is_list = absl::StrContains(address, ',');
  return grpc::CreateCustomChannel(
      is_list ? "ipv4:" + absl::StrReplaceAll(address, {{" ", ""}}) : address,
      tls ? grpc::SslCredentials({.pem_root_certs = tls->authorities,
                                  .pem_private_key = tls->key,
                                  .pem_cert_chain = tls->certificate})
          : grpc::InsecureChannelCredentials(),
      arguments);
}

}  // namespace

absl::Status StatusOf(const grpc::Status& result) {
  return {static_cast<absl::StatusCode>(result.error_code()),
          result.error_message()};
}

gpr_timespec DeadlineAfter(
    const std::optional<std::chrono::milliseconds>& timeout) {
  if (!timeout) return gpr_inf_future(GPR_CLOCK_MONOTONIC);
  return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC),
                      gpr_time_from_millis(timeout->count(), GPR_TIMESPAN));
}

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
      stub_(
          inference::GRPCInferenceService::NewStub(Connect(address, options))) {
}

Connection::~Connection() {
  // A callback may hold the last reference, and cannot wait for its own thread.
  const bool in_callback = receiver_.get_id() == std::this_thread::get_id();
  std::unique_lock lock(replies_->mutex);
  replies_->idle.wait(lock,
                      [&] { return in_callback || replies_->pending == 0; });
  replies_->queue.Shutdown();
  if (in_callback) receiver_.detach();
}

absl::Status Connection::Start(const inference::ModelInferRequest& request,
                               const Timeout& timeout, OnReply on_reply) {
  auto owner = std::make_unique<Pending>();
  Pending& call = *owner;
  INLAY_RETURN_IF_ERROR(Prepare(call.context, timeout));
  {
    const std::lock_guard lock(replies_->mutex);
    ++replies_->pending;
    if (!receiver_.joinable())
      receiver_ = std::jthread(Receive, replies_, address_);
  }
  call.on_reply = std::move(on_reply);
  call.reader =
      stub_->AsyncModelInfer(&call.context, request, &replies_->queue);
  call.reader->Finish(&call.response, &call.result, owner.release());
  return absl::OkStatus();
}

void Connection::Receive(const std::shared_ptr<Replies>& replies,
                         const std::string& address) {
  void* tag = nullptr;
  for (bool ok = false; replies->queue.Next(&tag, &ok);) {
    std::unique_ptr<Pending> call(static_cast<Pending*>(tag));
    if (call->result.ok()) {
      call->on_reply(std::move(call->response));
    } else {
      call->on_reply(FromGrpc(call->result, address));
    }
    call.reset();
    const std::lock_guard lock(replies->mutex);
    if (--replies->pending == 0) replies->idle.notify_all();
  }
}

absl::Status Connection::Prepare(grpc::ClientContext& context,
                                 const Timeout& timeout) const {
  if (address_.starts_with("http://") || address_.starts_with("https://")) {
    return Invalid("expected HOST:PORT with no scheme, got ", address_);
  }
  if (absl::StrContains(address_, ',') && !IsListOfAddresses(address_)) {
    return Invalid("expected a list to have IPv4 addresses with ports, got ",
                   address_);
  }
  // gRPC aborts on a header that it cannot send.
  if (!std::ranges::all_of(token_, absl::ascii_isgraph)) {
    return Invalid("expected a token of printable ASCII, with no spaces");
  }
  if (!token_.empty()) context.AddMetadata("authorization", "Bearer " + token_);
  context.set_deadline(DeadlineAfter(timeout));
  return absl::OkStatus();
}

absl::Status Connection::FromGrpc(const grpc::Status& result,
                                  const std::string& address) {
  absl::Status status = StatusOf(result);
  // Words of gRPC's own, and their likely cause.
  constexpr std::pair<const char*, const char*> kHints[] = {
      {"Socket closed", "does the server want TLS, or a client certificate?"},
      {"Connection refused", "is the server running?"},
      {"http1.x", "is that its HTTP port, and not its gRPC port?"},
      {"handshake failed", "does the server use TLS, and is it trusted?"}};
  for (const auto& [words, hint] : kHints) {
    if (absl::IsUnavailable(status) &&
        absl::StrContains(result.error_message(), words))
      status = absl::UnavailableError(
          absl::StrCat(status.message(), " (", hint, ")"));
  }
  if (absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status)) {
    return Annotate(status, absl::StrCat("no answer from ", address));
  }
  return status;
}

}  // namespace inlay
