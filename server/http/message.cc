#include "server/http/message.h"

#include <nlohmann/json.hpp>
#include "server/names.h"

namespace inlay {
namespace {

int StatusFor(absl::StatusCode code) {
  using enum absl::StatusCode;
  constexpr std::pair<absl::StatusCode, int> kStatuses[] = {
      {kInvalidArgument, 400},   {kCancelled, 400},
      {kUnauthenticated, 401},   {kNotFound, 404},
      {kResourceExhausted, 429}, {kUnimplemented, 501},
      {kUnavailable, 503},       {kDeadlineExceeded, 504}};
  for (const auto& [known, status] : kStatuses) {
    if (known == code) return status;
  }
  return 500;
}

}  // namespace

HttpReply ErrorReply(const absl::Status& error, std::optional<int> status) {
  constexpr size_t kMaxBytes = 2048;  // As over gRPC.
  HttpReply reply{
      status.value_or(StatusFor(error.code())),
      nlohmann::json{{"error", ValidUtf8(Abridge(error.message(), kMaxBytes))}}
          .dump()};
  if (absl::IsUnauthenticated(error))
    reply.headers.emplace_back("WWW-Authenticate", "Bearer");
  return reply;
}

}  // namespace inlay
