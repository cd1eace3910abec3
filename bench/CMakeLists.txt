foreach(name cache_bench decode_bench gemm_bench raster_bench threads_model)
  add_executable(${name} EXCLUDE_FROM_ALL ${name}.cc)
  target_link_libraries(${name} PRIVATE inlay_engine)
endforeach()
target_sources(gemm_bench PRIVATE peak.cc)

add_executable(echo_server EXCLUDE_FROM_ALL echo_server.cc)
target_link_libraries(echo_server PRIVATE inlay_proto)

add_executable(tokenizer_bench EXCLUDE_FROM_ALL tokenizer_bench.cc)
target_link_libraries(tokenizer_bench PRIVATE inlay_text)

add_executable(engine_worker EXCLUDE_FROM_ALL engine_worker.cc)
target_link_libraries(engine_worker PRIVATE inlay_cli)

add_library(only_avx2 MODULE EXCLUDE_FROM_ALL only_avx2.cc)
