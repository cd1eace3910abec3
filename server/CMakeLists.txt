find_package(Boost 1.81 CONFIG REQUIRED COMPONENTS url)
find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(prometheus-cpp REQUIRED)
find_package(simdjson REQUIRED)
find_package(spdlog REQUIRED)
find_package(ZLIB REQUIRED)

add_library(inlay_server
  admission.cc
  classes.cc
  config/config.cc
  config/ports.cc
  config/sections.cc
  config/sequences.cc
  config/warmup.cc
  credentials.cc
  endpoint.cc
  grpc/grpc_server.cc
  grpc/handlers.cc
  grpc/health.cc
  grpc/infer_queue.cc
  grpc/library_log.cc
  grpc/stream.cc
  grpc/unary_call.cc
  heap.cc
  http/compression.cc
  http/http_server.cc
  http/infer.cc
  http/message.cc
  http/reply_writer.cc
  http/request_reader.cc
  http/routes.cc
  loader.cc
  log.cc
  metrics.cc
  model_files.cc
  model_queue.cc
  model_versions.cc
  names.cc
  ports.cc
  protocol/codec.cc
  protocol/descriptions.cc
  reply.cc
  repository.cc
  request.cc
  sequence_rules.cc
  sequences.cc
  server.cc
  service.cc
  statistics.cc
  text_file.cc
  triton_metrics.cc
  version.cc)
set_source_files_properties(version.cc PROPERTIES
  COMPILE_DEFINITIONS INLAY_VERSION="${PROJECT_VERSION}")
target_link_libraries(inlay_server
  PUBLIC inlay_engine inlay_proto prometheus-cpp::core
  PRIVATE Boost::url gRPC::grpc++_reflection nlohmann_json::nlohmann_json OpenSSL::SSL
    prometheus-cpp::pull simdjson::simdjson spdlog::spdlog ZLIB::ZLIB)

add_custom_target(name_build BYPRODUCTS build_generated.h
  COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR}
    -P ${PROJECT_SOURCE_DIR}/cmake/name_build.cmake)
add_dependencies(inlay_server name_build)

if(gRPC_VERSION VERSION_GREATER_EQUAL 1.65)
  target_link_libraries(inlay_server PRIVATE
    absl::log_globals absl::log_initialize absl::log_sink absl::log_sink_registry)
endif()
