// gRPC on a port: takes each call to its method.
#ifndef SERVER_GRPC_PROTOCOL_H_
#define SERVER_GRPC_PROTOCOL_H_

#include <chrono>
#include <vector>

#include "server/grpc/method.h"
#include "server/net/listener.h"
#include "server/service/service.h"

namespace inlay {

// Serves the APIs' `methods`, with health checking and reflection. `service`
// must outlive the listener.
Protocol GrpcProtocol(Service& service, std::vector<Method> methods,
                      ConnectionTimes times);

}  // namespace inlay

#endif  // SERVER_GRPC_PROTOCOL_H_
