# Sets OUTPUT to the files generated from NAME.proto. With GRPC, they include
# the service's stubs.
function(inlay_generate_proto name output)
  cmake_parse_arguments(PARSE_ARGV 2 ARG GRPC "" "")
  set(stem ${CMAKE_CURRENT_BINARY_DIR}/${name})
  set(source ${CMAKE_CURRENT_SOURCE_DIR}/${name}.proto)
  set(files ${stem}.pb.cc ${stem}.pb.h)
  set(flags --cpp_out=${PROJECT_BINARY_DIR})
  if(ARG_GRPC)
    list(APPEND files ${stem}.grpc.pb.cc ${stem}.grpc.pb.h)
    list(APPEND flags --grpc_out=${PROJECT_BINARY_DIR}
      --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>)
  endif()
  add_custom_command(OUTPUT ${files} DEPENDS ${source} VERBATIM
    COMMAND protobuf::protoc -I${PROJECT_SOURCE_DIR} ${flags} ${source})
  set(${output} ${files} PARENT_SCOPE)
endfunction()

inlay_generate_proto(inference inference_files GRPC)
add_library(inlay_proto ${inference_files} wire.cc)
target_link_libraries(inlay_proto PUBLIC
  inlay_tensor gRPC::grpc++ protobuf::libprotobuf)

# Nothing refers to this descriptor, so a static library would drop it.
inlay_generate_proto(health health_files)
add_library(inlay_health_descriptor OBJECT ${health_files})
target_link_libraries(inlay_health_descriptor PUBLIC protobuf::libprotobuf)
