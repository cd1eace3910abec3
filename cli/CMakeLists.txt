find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

add_library(inlay_cli
  bench.cc
  bench_server.cc
  chat.cc
  check.cc
  convert.cc
  explain.cc
  file.cc
  infer.cc
  inputs.cc
  json.cc
  load_generator.cc
  local.cc
  measurement.cc
  npy.cc
  npy_header.cc
  outputs.cc
  profile.cc
  remote.cc
  run.cc
  serve.cc
  shape_pattern.cc
  status.cc
  text.cc
  triton_tracing.cc
  tritonserver.cc)
target_link_libraries(inlay_cli
  PUBLIC inlay_client inlay_server absl::str_format
  PRIVATE nlohmann_json::nlohmann_json)

# CLI11 is slow to compile, so its users are compiled as one.
add_executable(inlay main.cc server_flags.cc)
unity_groups(inlay)
set_source_files_properties(main.cc server_flags.cc PROPERTIES UNITY_GROUP flags)
target_link_libraries(inlay PRIVATE inlay_cli CLI11::CLI11)
set_target_properties(inlay PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# The command line waits for the engine or the server, so it is built for a short compile.
unity_groups(inlay_cli)
get_target_property(sources inlay_cli SOURCES)
set_source_files_properties(${sources} PROPERTIES UNITY_GROUP cli)
foreach(target inlay inlay_cli)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
endforeach()
