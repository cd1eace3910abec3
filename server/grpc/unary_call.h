// ModelInfer.
#ifndef SERVER_GRPC_UNARY_CALL_H_
#define SERVER_GRPC_UNARY_CALL_H_

#include "server/grpc/infer_queue.h"

namespace inlay {

// Serves the next call, and so on until the server shuts down.
void AwaitUnaryCall(InferQueue& queue);

}  // namespace inlay

#endif  // SERVER_GRPC_UNARY_CALL_H_
