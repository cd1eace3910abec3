add_library(inlay_client client.cc connection.cc)
target_include_directories(inlay_client PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_features(inlay_client PUBLIC cxx_std_20)
target_link_libraries(inlay_client PUBLIC inlay_tensor PRIVATE inlay_proto)
