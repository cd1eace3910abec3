add_executable(engine_tests
  cache_test.cc
  cases_test.cc
  geometry_test.cc
  kernels_test.cc
  naive.cc
  net.cc
  random_graph_test.cc
  session_test.cc)
target_compile_definitions(engine_tests PRIVATE
  INLAY_OPERATORS_DOC="${PROJECT_SOURCE_DIR}/docs/operators.md")
target_link_libraries(engine_tests PRIVATE inlay_engine GTest::gtest_main)
# The naive evaluator and the assertions are not worth the optimiser's time.
target_compile_options(engine_tests PRIVATE -O1)
gtest_discover_tests(engine_tests NO_PRETTY_VALUES PROPERTIES TIMEOUT 300)
