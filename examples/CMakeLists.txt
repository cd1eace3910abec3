# Also a project of its own, against an installed Inlay: cmake -S examples -B /tmp/examples
cmake_minimum_required(VERSION 3.25)
project(InlayExamples CXX)
if(PROJECT_IS_TOP_LEVEL)
  find_package(Inlay REQUIRED)
endif()

add_executable(classify digits/classify.cc)
target_link_libraries(classify PRIVATE Inlay::client)

add_executable(embedded digits/embedded.cc)
target_link_libraries(embedded PRIVATE Inlay::engine)
