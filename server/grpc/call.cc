#include "server/grpc/call.h"

#include <google/protobuf/message_lite.h>

#include <algorithm>
#include <climits>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "engine/tensor/status.h"
#include "server/base/text.h"
#include "server/net/compression.h"

namespace inlay {
namespace {

using Clock = Http2Stream::Clock;

// Whether it is compressed, and its length in four bytes, the highest first.
constexpr size_t kPrefixBytes = 5;

// A connection may have `own` calls while all have `all`, so those with the
// most are stopped first. Each takes about a kilobyte that no budget counts.
struct CallLimit {
  size_t own;
  int all;
};
constexpr CallLimit kCallLimits[] = {
    {SIZE_MAX, 20'000}, {256, 40'000}, {4, INT_MAX}};

// How far the window opens for a message that is being read. It fills a link of
// a gigabit and 30 ms.
constexpr int64_t kMostAhead = 4 << 20;

// It is up to 8 digits and a unit. With anything else there is no deadline.
Clock::time_point DeadlineOf(absl::string_view timeout) {
  constexpr std::pair<char, double> kSeconds[] = {
      {'H', 3600}, {'M', 60}, {'S', 1}, {'m', 1e-3}, {'u', 1e-6}, {'n', 1e-9}};
  constexpr std::chrono::years kForever{1};
  uint32_t count = 0;
  if (timeout.empty() ||
      !absl::SimpleAtoi(timeout.substr(0, timeout.size() - 1), &count))
    return Clock::time_point::max();
  for (const auto& [unit, seconds] : kSeconds) {
    const std::chrono::duration<double> left(count * seconds);
    if (unit == timeout.back() && left < kForever)
      return Clock::now() + std::chrono::ceil<Clock::duration>(left);
  }
  return Clock::time_point::max();
}

constexpr Http2Stream::Field kResponseHeaders[] = {
    {":status", "200"},
    {"content-type", "application/grpc"},
    {"grpc-accept-encoding", "identity,deflate,gzip"}};

}  // namespace

std::string MessagePrefix(size_t bytes) {
  return {0, static_cast<char>(bytes >> 24), static_cast<char>(bytes >> 16),
          static_cast<char>(bytes >> 8), static_cast<char>(bytes)};
}

Clock::duration Call::look_interval() const { return kStallLimit; }

void Call::BeginRecord() {
  if (record_ || method_.kind != CallKind::kInference) return;
  record_ = std::make_unique<RequestRecord>(
      service().tracer(),
      Operation{
          .scope = method_.service, .name = method_.name, .is_grpc = true},
      caller_);
}

std::unique_ptr<RequestRecord> Call::TakeRecord() {
  BeginRecord();
  return std::move(record_);
}

void Call::OnOpen(const Headers& headers) {
  if (!absl::StartsWith(headers["content-type"], "application/grpc") ||
      headers[":method"] != "POST") {
    Respond({{":status", "415"}}, /*ends=*/true);
    return Stop();
  }
  caller_ = Caller::Of(headers);
  const absl::Status refusal = Admit(headers);
  if (!method_.many_requests || !refusal.ok()) BeginRecord();
  if (!refusal.ok()) {
    if (method_.kind == CallKind::kInference) service().CountUnread(refusal);
    return Finish(refusal);
  }
  client_ = method_.many_requests ? service().NewClient(connection_client())
                                  : connection_client();
  deadline_ = DeadlineOf(headers["grpc-timeout"]);
  const absl::string_view coding = headers["grpc-encoding"];
  coding_ = coding.empty() || coding == "identity"    ? Coding::kIdentity
            : coding == "gzip" || coding == "deflate" ? Coding::kZlib
                                                      : Coding::kUnknown;
  SetAlarm(std::min(deadline_, last_transfer() + look_interval()));
  reading_ = true;
  OnStart(headers);
}

absl::Status Call::Admit(const Headers& headers) {
  INLAY_RETURN_IF_ERROR(
      service().CheckAccess(method_.access, headers["authorization"]));
  for (const auto [own, all] : kCallLimits) {
    if (streams_on_connection() <= own && port_.calls <= all)
      return absl::OkStatus();
  }
  service().CountTooManyCalls();
  return absl::ResourceExhaustedError(absl::StrCat(
      "the server has ", kCallLimits[0].all, " calls open already"));
}

void Call::OnData(absl::string_view bytes) {
  if (overflowed_ || refused_) return;
  if (backlog_.empty()) bytes.remove_prefix(Feed(bytes));
  if (bytes.empty() || ended() || refused_) return;
  if (!method_.many_requests)
    return Finish(absl::InternalError("the call takes only one message"));
  if (backlog_.empty())
    backlog_lease_ = {client_, TransferBudget::Use::kRequest,
                      TransferBudget::kNoTurn};
  const auto size = static_cast<int64_t>(backlog_.size() + bytes.size());
  overflowed_ = (method_.kind != CallKind::kInference &&
                 size > service().size_limit(method_.kind)) ||
                !backlog_lease_.TryResize(size);
  if (!overflowed_) return backlog_.Append(bytes);
  backlog_.Clear();
  backlog_lease_ = {};
}

void Call::OnDataEnd() {
  data_ended_ = true;
  if (reading_) ReadNext();
}

void Call::ReadNext() {
  if (ended()) return;
  reading_ = true;
  if (feeding_) return;
  // Only now, so that the messages before it are answered.
  if (overflowed_) return Refuse(service().RefuseForRoom());
  while (reading_ && !backlog_.empty()) {
    const absl::Cord held = backlog_;  // Ending the call clears it.
    const size_t taken = Feed(*held.chunk_begin());
    if (ended()) return;
    backlog_.RemovePrefix(taken);
  }
  backlog_lease_.Resize(static_cast<int64_t>(backlog_.size()));
  if (!reading_ || !data_ended_) return;
  reading_ = false;
  if (prefix_.empty() && method_.many_requests) return OnLastMessage();
  Refuse(Invalid("the call ended without a whole message"));
}

// Returns how many bytes it took, which is all unless reading has paused.
size_t Call::Feed(absl::string_view bytes) {
  const size_t size = bytes.size();
  const auto take = [&](size_t most) {
    const absl::string_view taken = bytes.substr(0, most);
    bytes.remove_prefix(taken.size());
    return taken;
  };
  feeding_ = true;
  while (reading_ && !bytes.empty()) {
    if (prefix_.size() < kPrefixBytes) {
      const absl::string_view part = take(kPrefixBytes - prefix_.size());
      absl::StrAppend(&prefix_, part);
      Allow(part.size());
      Transfer(message_.lease(), 0);
      if (prefix_.size() < kPrefixBytes) break;
      if (const absl::Status refusal = BeginMessage(); !refusal.ok()) {
        Refuse(refusal);
        break;
      }
    }
    const absl::string_view part = take(length_ - message_.size());
    // The window is opened only as far as the message's end.
    Allow(std::clamp<int64_t>(length_ - kMostAhead - message_.size(), 0,
                              std::ssize(part)));
    if (!message_.Append(part)) {
      Refuse(service().RefuseForRoom());
    } else if (message_.size() < length_) {
      Transfer(message_.lease(), std::ssize(part));
    } else {
      EndMessage();
    }
  }
  feeding_ = false;
  return size - bytes.size();
}

absl::Status Call::BeginMessage() {
  BeginRecord();
  length_ = 0;
  for (const unsigned char byte : prefix_.substr(1))
    length_ = length_ << 8 | byte;
  if (prefix_[0] != 0 && (prefix_[0] != 1 || coding_ == Coding::kIdentity))
    return absl::InternalError(
        "a message is marked as compressed, with no grpc-encoding");
  if (prefix_[0] != 0 && coding_ == Coding::kUnknown)
    return Unsupported("expected the grpc-encoding gzip or deflate");
  INLAY_RETURN_IF_ERROR(service().CheckSize(method_.kind, length_));
  message_ = Payload(client_, Payload::Size::kExactly, length_);
  Allow(std::min(length_, kMostAhead));
  return absl::OkStatus();
}

void Call::EndMessage() {
  reading_ = false;
  const bool compressed = prefix_[0] != 0;
  prefix_.clear();
  if (!message_.lease().EndTransfer()) return Reset(/*for_room=*/true);
  if (!compressed) return OnMessage(std::move(message_));
  Inflate(std::move(message_), service().size_limit(method_.kind), client_,
          stop(), service().background(),
          [this, self = shared_from_this()](absl::StatusOr<Payload> message) {
            Post([this, message = std::move(message)]() mutable {
              Inflated(std::move(message));
            });
          });
}

void Call::Inflated(absl::StatusOr<Payload> message) {
  if (ended()) return;
  const absl::Status status =
      message.ok() ? service().CheckSize(method_.kind, message->size())
      : absl::IsResourceExhausted(message.status()) ? service().RefuseForRoom()
                                                    : message.status();
  if (!status.ok()) return Refuse(status);
  OnMessage(*std::move(message));
}

void Call::Refuse(const absl::Status& error) {
  reading_ = false;
  refused_ = true;
  message_.Clear();
  if (method_.kind == CallKind::kInference) service().CountUnread(error);
  OnUnread(error);
}

void Call::SendMessage(Outgoing message) {
  if (ended()) return;
  if (!std::exchange(responded_, true))
    Respond(kResponseHeaders, /*ends=*/false);
  Send(std::move(message));
}

void Call::SendMessage(const google::protobuf::MessageLite& message) {
  const size_t size = message.ByteSizeLong();
  Outgoing outgoing{.hold = {.lease = {client_, TransferBudget::Use::kReply}}};
  if (!outgoing.hold.lease.TryResize(static_cast<int64_t>(size)))
    return Finish(service().RefuseForRoom());
  message.AppendToString(&outgoing.pieces.emplace_back(MessagePrefix(size)));
  SendMessage(std::move(outgoing));
}

void Call::Finish(const absl::Status& status) {
  if (ended()) return;
  if (record_ && !status.ok()) record_->status = status.code();
  std::vector<std::pair<const char*, std::string>> trailers = {
      {"grpc-status", absl::StrCat(status.raw_code())}};
  if (!status.ok()) {
    // A header's value cannot begin or end with a space.
    trailers.emplace_back(
        "grpc-message",
        PercentEncoded(absl::StripAsciiWhitespace(MessageForClient(status))));
  }
  if (responded_) {
    End(std::move(trailers));
  } else {
    std::vector<Field> all(std::begin(kResponseHeaders),
                           std::end(kResponseHeaders));
    all.insert(all.end(), trailers.begin(), trailers.end());
    Respond(all, /*ends=*/true);
  }
  Stop();
}

void Call::OnAlarm() {
  const Clock::time_point now = Clock::now();
  const bool may_idle =
      method_.many_requests && method_.kind == CallKind::kInference;
  const bool awaits_client =
      unsent() > 0 || (reading_ && (!prefix_.empty() || !may_idle));
  const Clock::time_point stall =
      (awaits_client ? last_transfer() : now) + kStallLimit;
  if (now >= stall || (now >= deadline_ && unsent() > 0))
    return Reset(/*for_room=*/false);
  if (now >= deadline_)
    return Finish(absl::DeadlineExceededError("the call's deadline passed"));
  SetAlarm(std::min({deadline_, stall, now + look_interval()}));
  OnLook();
}

void Call::OnClosed() { Stop(); }

void Call::Stop() {
  if (!stop_.request_stop()) return;
  reading_ = false;
  record_.reset();
  message_.Clear();
  backlog_.Clear();
  backlog_lease_ = {};
  OnEnded();
}

}  // namespace inlay
