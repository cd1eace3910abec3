# Generates the files for NAME.proto that have these extensions, with these options for protoc.
function(generate name extension)
  set(stem ${CMAKE_CURRENT_BINARY_DIR}/${name}${extension})
  set(source ${CMAKE_CURRENT_SOURCE_DIR}/${name}.proto)
  add_custom_command(OUTPUT ${stem}.cc ${stem}.h DEPENDS ${source} VERBATIM
    COMMAND ${PROTOC} -I${PROJECT_SOURCE_DIR} ${ARGN} ${source})
  target_sources(inlay_proto PRIVATE ${stem}.cc ${stem}.h)
endfunction()

add_library(inlay_proto wire.cc)
foreach(name health inference model_config otlp reflection)
  generate(${name} .pb --cpp_out=${PROJECT_BINARY_DIR})
endforeach()
# Only the client uses gRPC's library, and so its generated stub.
generate(inference .grpc.pb
  --grpc_out=${PROJECT_BINARY_DIR} --plugin=protoc-gen-grpc=${GRPC_PLUGIN})

# These are slow to compile, and do none of a request's work.
foreach(name health.pb inference.grpc.pb model_config.pb reflection.pb)
  set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/${name}.cc PROPERTIES
    COMPILE_OPTIONS $<$<CONFIG:Release>:-O1>)
endforeach()
target_link_libraries(inlay_proto PUBLIC
  inlay_tensor absl::synchronization gRPC::grpc++ protobuf::libprotobuf)

# With this macro, protobuf's headers give a map field a member that Debian's library lacks. The
# standard library must still know of the sanitizer.
if(INLAY_THREAD_SANITIZER)
  target_compile_options(inlay_proto PUBLIC -U__SANITIZE_THREAD__ -D_GLIBCXX_TSAN=1 -Wno-tsan)
endif()
