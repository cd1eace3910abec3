find_package(prometheus-cpp REQUIRED)
find_package(spdlog REQUIRED)

add_library(inlay_server
  endpoint.cc
  grpc/codec.cc
  grpc/grpc_server.cc
  log.cc
  metrics.cc
  names.cc
  repository.cc
  server.cc
  service.cc)
set_source_files_properties(service.cc PROPERTIES
  COMPILE_DEFINITIONS INLAY_VERSION="${PROJECT_VERSION}")
target_link_libraries(inlay_server
  PUBLIC inlay_engine inlay_proto prometheus-cpp::core
  PRIVATE gRPC::grpc++_reflection prometheus-cpp::pull spdlog::spdlog
  INTERFACE $<TARGET_OBJECTS:inlay_health_descriptor>)
add_dependencies(inlay_server inlay_health_descriptor)
