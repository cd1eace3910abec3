// The protocol's messages, as the bodies of replies.
#ifndef SERVER_HTTP_REPLY_WRITER_H_
#define SERVER_HTTP_REPLY_WRITER_H_

#include "absl/status/statusor.h"
#include "proto/inference.pb.h"
#include "server/http/message.h"
#include "server/http/request_reader.h"

namespace inlay {

// Unlike protobuf's own JSON, this has 64-bit integers as numbers, which
// Triton's clients need.
HttpReply JsonReply(const google::protobuf::Message& message);

// The index is a bare list.
HttpReply JsonReply(const inference::RepositoryIndexResponse& index);

absl::StatusOr<HttpReply> InferReply(
    const inference::ModelInferResponse& response, const BinaryOutputs& binary);

}  // namespace inlay

#endif  // SERVER_HTTP_REPLY_WRITER_H_
