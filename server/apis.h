// The routes and the methods of all the APIs.
#ifndef SERVER_APIS_H_
#define SERVER_APIS_H_

#include <vector>

#include "server/grpc/method.h"
#include "server/http/route.h"

namespace inlay {

std::vector<Route> AllRoutes();
std::vector<Method> AllMethods();

}  // namespace inlay

#endif  // SERVER_APIS_H_
