find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(prometheus-cpp REQUIRED)
find_package(spdlog REQUIRED)

add_library(inlay_server
  admission.cc
  credentials.cc
  endpoint.cc
  grpc/codec.cc
  grpc/grpc_server.cc
  grpc/handlers.cc
  grpc/health.cc
  grpc/infer_queue.cc
  heap.cc
  loader.cc
  log.cc
  metrics.cc
  model_files.cc
  model_versions.cc
  names.cc
  repository.cc
  request.cc
  server.cc
  service.cc
  version.cc)
set_source_files_properties(version.cc PROPERTIES
  COMPILE_DEFINITIONS INLAY_VERSION="${PROJECT_VERSION}")
target_link_libraries(inlay_server
  PUBLIC inlay_engine inlay_proto prometheus-cpp::core
  PRIVATE gRPC::grpc++_reflection nlohmann_json::nlohmann_json OpenSSL::Crypto
    prometheus-cpp::pull spdlog::spdlog)
