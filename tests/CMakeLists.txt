add_subdirectory(engine)
add_subdirectory(fuzz)

add_executable(serving_tests
  cli/load_generator_test.cc
  cli/measurement_test.cc
  client/client_test.cc
  server/admission_test.cc
  server/loader_test.cc
  server/service_test.cc)
target_compile_definitions(serving_tests PRIVATE
  INLAY_DEMO_MODEL="${PROJECT_SOURCE_DIR}/examples/digits/digits.onnx")
target_link_libraries(serving_tests PRIVATE
  inlay_cli GTest::gmock GTest::gtest_main)
gtest_discover_tests(serving_tests DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 120)
