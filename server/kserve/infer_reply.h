// The reply to an inference request, written a slice at a time.
#ifndef SERVER_KSERVE_INFER_REPLY_H_
#define SERVER_KSERVE_INFER_REPLY_H_

#include <string>

#include "proto/inference.pb.h"
#include "server/base/background_pool.h"
#include "server/http/message.h"
#include "server/kserve/request_reader.h"

namespace inlay::kserve {

struct InferResult {
  inference::ModelInferResponse response;
  BinaryOutputs binary;
  int64_t instances = 0;  // Above 0, the reply has the form of protocol v1.
  std::string coding;     // The request's Accept-Encoding, in lower case.
  ReplyHold hold;
};

// A small reply is written on this thread, and any other on `background`. A
// long text is never whole in memory: its reply has `more`.
void WriteInferReply(InferResult result, BackgroundPool& background,
                     Respond respond);

}  // namespace inlay::kserve

#endif  // SERVER_KSERVE_INFER_REPLY_H_
