// gRPC's own messages, such as those for failed TLS handshakes.
#ifndef SERVER_GRPC_LIBRARY_LOG_H_
#define SERVER_GRPC_LIBRARY_LOG_H_

namespace inlay {

// From now on they go to the server's log. It may be called again.
void CaptureGrpcLog();

}  // namespace inlay

#endif  // SERVER_GRPC_LIBRARY_LOG_H_
