// The routes and methods that register shared memory.
#include <nlohmann/json.hpp>
#include <string>

#include "engine/json/json.h"
#include "engine/tensor/status.h"
#include "proto/inference.pb.h"
#include "server/grpc/unary_call.h"
#include "server/kserve/api.h"

namespace inlay::kserve {
namespace {

absl::Status HasNoGpu() {
  return Unsupported(
      "CUDA shared memory is not implemented, since Inlay uses no GPU; use "
      "system shared memory");
}

absl::StatusOr<inference::SystemSharedMemoryStatusResponse> ListRegions(
    Service& service,
    const inference::SystemSharedMemoryStatusRequest& request) {
  INLAY_ASSIGN_OR_RETURN(const auto places,
                         service.shared_memory().List(request.name()));
  inference::SystemSharedMemoryStatusResponse response;
  for (const auto& [name, key, offset, bytes] : places) {
    auto& region = (*response.mutable_regions())[name];
    region.set_name(name);
    region.set_key(key);
    region.set_offset(offset);
    region.set_byte_size(bytes);
  }
  return response;
}

absl::StatusOr<inference::SystemSharedMemoryRegisterResponse> RegisterRegion(
    Service& service,
    const inference::SystemSharedMemoryRegisterRequest& request) {
  INLAY_RETURN_IF_ERROR(service.shared_memory().Register(
      {request.name(), request.key(), request.offset(), request.byte_size()}));
  return inference::SystemSharedMemoryRegisterResponse();
}

absl::StatusOr<inference::SystemSharedMemoryUnregisterResponse>
UnregisterRegions(
    Service& service,
    const inference::SystemSharedMemoryUnregisterRequest& request) {
  INLAY_RETURN_IF_ERROR(service.shared_memory().Unregister(request.name()));
  return inference::SystemSharedMemoryUnregisterResponse();
}

template <typename Request, typename Response>
absl::StatusOr<Response> DoNothing(Service&, const Request&) {
  return Response();
}

absl::StatusOr<inference::CudaSharedMemoryRegisterResponse> RegisterGpuRegion(
    Service&, const inference::CudaSharedMemoryRegisterRequest&) {
  return HasNoGpu();
}

std::string RegionNamedBy(const HttpRequest& request) {
  return ValidUtf8(request.PathValue("NAME"));
}

void RespondWith(const absl::Status& status, const Respond& respond) {
  if (!status.ok()) return respond(status);
  respond(HttpReply{.body = "{}"});
}

void GetRegions(Service& service, HttpRequest request, Respond respond) {
  const auto places = service.shared_memory().List(RegionNamedBy(request));
  if (!places.ok()) return respond(places.status());
  nlohmann::json list = nlohmann::json::array();
  for (const auto& [name, key, offset, bytes] : *places)
    list.push_back({{"name", name},
                    {"key", key},
                    {"offset", offset},
                    {"byte_size", bytes}});
  respond(HttpReply{.body = list.dump()});
}

void PostRegister(Service& service, HttpRequest request, Respond respond) {
  const absl::StatusOr<JsonDocument> body =
      JsonDocument::Parse(request.body.bytes());
  if (!body.ok()) return respond(Annotate(body.status(), "the body"));
  const SharedRegion::Place place = {
      .name = RegionNamedBy(request),
      .key = std::string((*body)["key"].String()),
      .offset = static_cast<uint64_t>((*body)["offset"].Int(0, INT64_MAX, 0)),
      .bytes = static_cast<uint64_t>((*body)["byte_size"].Int(0, INT64_MAX))};
  RespondWith(body->status().ok() ? service.shared_memory().Register(place)
                                  : body->status(),
              respond);
}

void PostUnregister(Service& service, HttpRequest request, Respond respond) {
  RespondWith(service.shared_memory().Unregister(RegionNamedBy(request)),
              respond);
}

void GetGpuRegions(Service&, HttpRequest, Respond respond) {
  respond(HttpReply{.body = "[]"});
}

void PostGpuRegister(Service&, HttpRequest, Respond respond) {
  respond(HasNoGpu());
}

void PostGpuUnregister(Service&, HttpRequest, Respond respond) {
  RespondWith(absl::OkStatus(), respond);
}

constexpr Route kSharedMemoryRoutes[] = {
    {"GET", "/v2/systemsharedmemory/status", GetRegions},
    {"GET", "/v2/systemsharedmemory/region/NAME/status", GetRegions},
    {"POST", "/v2/systemsharedmemory/region/NAME/register", PostRegister},
    {"POST", "/v2/systemsharedmemory/unregister", PostUnregister},
    {"POST", "/v2/systemsharedmemory/region/NAME/unregister", PostUnregister},
    {"GET", "/v2/cudasharedmemory/status", GetGpuRegions},
    {"GET", "/v2/cudasharedmemory/region/NAME/status", GetGpuRegions},
    {"POST", "/v2/cudasharedmemory/region/NAME/register", PostGpuRegister},
    {"POST", "/v2/cudasharedmemory/unregister", PostGpuUnregister},
    {"POST", "/v2/cudasharedmemory/region/NAME/unregister", PostGpuUnregister}};

constexpr Method kSharedMemoryMethods[] = {
    {kService, "SystemSharedMemoryStatus", Unary<ListRegions>},
    {kService, "SystemSharedMemoryRegister", Unary<RegisterRegion>},
    {kService, "SystemSharedMemoryUnregister", Unary<UnregisterRegions>},
    {kService, "CudaSharedMemoryStatus",
     Unary<DoNothing<inference::CudaSharedMemoryStatusRequest,
                     inference::CudaSharedMemoryStatusResponse>>},
    {kService, "CudaSharedMemoryRegister", Unary<RegisterGpuRegion>},
    {kService, "CudaSharedMemoryUnregister",
     Unary<DoNothing<inference::CudaSharedMemoryUnregisterRequest,
                     inference::CudaSharedMemoryUnregisterResponse>>}};

}  // namespace

absl::Span<const Route> SharedMemoryRoutes() { return kSharedMemoryRoutes; }
absl::Span<const Method> SharedMemoryMethods() { return kSharedMemoryMethods; }

}  // namespace inlay::kserve
