add_library(engine_test_support naive.cc net.cc)
target_link_libraries(engine_test_support PUBLIC inlay_engine GTest::gtest_main)
# The naive evaluator and the assertions are not worth the optimiser's time.
target_compile_options(engine_test_support PUBLIC -O1)

add_executable(engine_tests
  cache_test.cc
  cases_test.cc
  config_defaults_test.cc
  geometry_test.cc
  kernels/attention_test.cc
  kernels/conv_test.cc
  kernels/gemm_test.cc
  kernels/kernels_test.cc
  machine_test.cc
  memory_budget_test.cc
  operators_doc_test.cc
  random_graph_test.cc
  session_test.cc)
target_compile_definitions(engine_tests PRIVATE
  INLAY_CONFIG_DEFAULTS="${PROJECT_SOURCE_DIR}/tests/golden/config_defaults.json"
  INLAY_OPERATORS_DOC="${PROJECT_SOURCE_DIR}/docs/operators.md")
target_link_libraries(engine_tests PRIVATE engine_test_support)
unity_groups(engine_tests)
gtest_discover_tests(engine_tests NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST
  DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 300)

# `./dev race` runs these under ThreadSanitizer too.
add_executable(concurrency_tests
  batching_test.cc
  kv_pool_test.cc
  pausing_test.cc
  planted_race_test.cc
  scheduler_test.cc
  threads_test.cc)
target_compile_definitions(concurrency_tests PRIVATE
  INLAY_SANITIZED=$<OR:$<BOOL:${INLAY_THREAD_SANITIZER}>,$<BOOL:${INLAY_ADDRESS_SANITIZER}>>)
target_link_libraries(concurrency_tests PRIVATE engine_test_support inlay_text)
gtest_discover_tests(concurrency_tests DISCOVERY_MODE PRE_TEST
  PROPERTIES TIMEOUT 300)
