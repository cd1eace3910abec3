#include "server/grpc/reflection.h"

#include <google/protobuf/descriptor.pb.h>

#include <algorithm>
#include <string>
#include <vector>

#include "engine/tensor/status.h"
#include "proto/reflection.pb.h"
#include "server/grpc/call.h"

namespace inlay {
namespace {

using google::protobuf::DescriptorPool;
using google::protobuf::FileDescriptor;
using ReflectionRequest = grpc::reflection::v1alpha::ServerReflectionRequest;
using ReflectionResponse = grpc::reflection::v1alpha::ServerReflectionResponse;

// With those that it imports.
void AddFile(const FileDescriptor& file, ReflectionResponse& response) {
  google::protobuf::FileDescriptorProto proto;
  file.CopyTo(&proto);
  response.mutable_file_descriptor_response()->add_file_descriptor_proto(
      proto.SerializeAsString());
  for (int i = 0; i < file.dependency_count(); ++i)
    AddFile(*file.dependency(i), response);
}

void ListServices(const GrpcPort& port, ReflectionResponse& response) {
  std::vector<absl::string_view> listed;
  for (const Method& method : port.methods) {
    if (std::ranges::count(listed, method.service) != 0) continue;
    listed.push_back(method.service);
    response.mutable_list_services_response()->add_service()->set_name(
        std::string(method.service));
  }
}

// No message of the protocols has extensions.
ReflectionResponse Reflect(const GrpcPort& port,
                           const ReflectionRequest& request) {
  const DescriptorPool& pool = *DescriptorPool::generated_pool();
  ReflectionResponse response;
  response.set_valid_host(request.host());
  *response.mutable_original_request() = request;
  const FileDescriptor* file =
      request.has_file_by_filename()
          ? pool.FindFileByName(request.file_by_filename())
          : pool.FindFileContainingSymbol(request.file_containing_symbol());
  const std::string& extended = request.all_extension_numbers_of_type();
  if (file != nullptr) {
    AddFile(*file, response);
  } else if (request.has_list_services()) {
    ListServices(port, response);
  } else if (pool.FindMessageTypeByName(extended) != nullptr) {
    response.mutable_all_extension_numbers_response()->set_base_type_name(
        extended);
  } else {
    auto& error = *response.mutable_error_response();
    error.set_error_code(static_cast<int>(absl::StatusCode::kNotFound));
    error.set_error_message("the server has no such file, symbol or extension");
  }
  return response;
}

class ReflectionCall final : public Call {
 public:
  ReflectionCall(GrpcPort& port, const Method& method) : Call(port, method) {
    ++port.reflections;
  }
  ~ReflectionCall() override { --port().reflections; }

 private:
  // They need no token, and each may hold a message and a backlog.
  static constexpr int kMaxCalls = 64;

  void OnStart(const Headers& /*headers*/) override {
    if (port().reflections <= kMaxCalls) return;
    service().CountTooManyCalls();
    Finish(absl::ResourceExhaustedError("too many reflection calls are open"));
  }

  void OnMessage(Payload message) override {
    ReflectionRequest request;
    if (!request.ParseFromString(message.bytes()))
      return Finish(Invalid("the message is not a valid request"));
    request.DiscardUnknownFields();
    SendMessage(Reflect(port(), request));
  }

  void OnAllSent() override { ReadNext(); }
};

constexpr Method kReflectionMethods[] = {
    {.service = "grpc.reflection.v1alpha.ServerReflection",
     .name = "ServerReflectionInfo",
     .open = Open<ReflectionCall>,
     .access = Access::kOpen,
     .many_requests = true},
};

}  // namespace

absl::Span<const Method> ReflectionMethods() { return kReflectionMethods; }

}  // namespace inlay
