#include "server/apis.h"

#include "server/cohere/api.h"
#include "server/kserve/api.h"
#include "server/openai/api.h"
#include "server/tei/api.h"

namespace inlay {
namespace {

struct Api {
  absl::Span<const Route> routes;
  absl::Span<const Method> methods;
};

// Where two have the same route, the earlier one gets it.
std::vector<Api> Apis() {
  return {
      {.routes = kserve::Routes(), .methods = kserve::Methods()},
      {.routes = kserve::SharedMemoryRoutes(),
       .methods = kserve::SharedMemoryMethods()},
      {.routes = openai::Routes()},
      {.routes = tei::Routes()},
      {.routes = cohere::Routes()},
  };
}

template <typename Row>
std::vector<Row> RowsOfAllApis(absl::Span<const Row> Api::* table) {
  std::vector<Row> rows;
  for (const Api& api : Apis())
    rows.insert(rows.end(), (api.*table).begin(), (api.*table).end());
  return rows;
}

}  // namespace

std::vector<Route> AllRoutes() { return RowsOfAllApis(&Api::routes); }

std::vector<Method> AllMethods() { return RowsOfAllApis(&Api::methods); }

}  // namespace inlay
