// The least that a gRPC server can do with Inlay's messages: it parses each
// request, and sends a reply that it has had from the start.
//
// usage: echo_server METADATA REPLY
//
// The files hold a ModelMetadataResponse and a ModelInferResponse. It listens
// on a free loopback port, which it prints, until it is killed.
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <cstdlib>
#include <fstream>
#include <iostream>

#include "absl/synchronization/mutex.h"
#include "proto/inference.grpc.pb.h"
#include "proto/wire.h"

namespace {

using Generated = inference::GRPCInferenceService;

struct Echo : Generated::WithAsyncMethod_ModelInfer<Generated::Service> {
  grpc::Status ModelMetadata(
      grpc::ServerContext*, const inference::ModelMetadataRequest*,
      inference::ModelMetadataResponse* response) override {
    *response = metadata;
    return grpc::Status::OK;
  }

  inference::ModelMetadataResponse metadata;
  inference::ModelInferResponse reply;
};

// The queue hands it back twice: when it has arrived, and when it is answered.
struct Call {
  Call(Echo& echo, grpc::ServerCompletionQueue& queue) {
    echo.RequestModelInfer(&context, &request, &writer, &queue, &queue, this);
  }

  grpc::ServerContext context;
  inference::ModelInferRequest request;
  grpc::ServerAsyncResponseWriter<inference::ModelInferResponse> writer{
      &context};
  bool answered = false;
};

bool Read(const char* path, google::protobuf::Message& message) {
  std::ifstream file(path, std::ios::binary);
  return file && message.ParseFromIstream(&file);
}

}  // namespace

int main(int argc, char** argv) {
  // As Inlay does.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  Echo echo;
  if (argc != 3 || !Read(argv[1], echo.metadata) ||
      !Read(argv[2], echo.reply)) {
    std::cerr << "usage: echo_server METADATA REPLY\n";
    return EXIT_FAILURE;
  }
  int port = 0;
  grpc::ServerBuilder builder;
  builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(),
                           &port);
  builder.SetMaxReceiveMessageSize(inlay::kMaxMessageBytes);
  builder.RegisterService(&echo);
  const auto queue = builder.AddCompletionQueue();
  const auto server = builder.BuildAndStart();
  std::cerr << "serving gRPC on 127.0.0.1:" << port << '\n';

  new Call(echo, *queue);
  void* tag = nullptr;
  for (bool ok = false; queue->Next(&tag, &ok);) {
    Call* call = static_cast<Call*>(tag);
    if (call->answered || !ok) {
      delete call;
    } else {
      new Call(echo, *queue);
      call->answered = true;
      call->writer.Finish(echo.reply, grpc::Status::OK, call);
    }
  }
}
