// ModelStreamInfer.
#ifndef SERVER_GRPC_STREAM_H_
#define SERVER_GRPC_STREAM_H_

#include "server/grpc/infer_queue.h"

namespace inlay {

// Serves the next stream, and so on until the server shuts down.
void AwaitStream(InferQueue& queue);

}  // namespace inlay

#endif  // SERVER_GRPC_STREAM_H_
