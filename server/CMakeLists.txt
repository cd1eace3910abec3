find_package(Boost 1.81 CONFIG REQUIRED COMPONENTS url)
find_package(CURL REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(prometheus-cpp REQUIRED)
find_package(simdjson REQUIRED)
find_package(spdlog REQUIRED)
find_package(ZLIB REQUIRED)
find_library(NGHTTP2_LIBRARY nghttp2 REQUIRED)
find_path(NGHTTP2_INCLUDE_DIR nghttp2/nghttp2.h REQUIRED)

# Reading configs and listing models is slow to compile, and no part of a request.
file(GLOB loading CONFIGURE_DEPENDS config/*.cc repository/loader.cc repository/members.cc repository/model_*.cc)
add_library(inlay_loading OBJECT ${loading})
target_link_libraries(inlay_loading PRIVATE inlay_engine inlay_proto)
target_compile_options(inlay_loading PRIVATE $<$<CONFIG:Release>:-O1>)
unity_groups(inlay_loading)
set_source_files_properties(${loading} PROPERTIES UNITY_GROUP loading)

# A new backend or API needs no line here.
file(GLOB sources CONFIGURE_DEPENDS *.cc */*.cc)
list(REMOVE_ITEM sources ${loading})
add_library(inlay_server ${sources} $<TARGET_OBJECTS:inlay_loading>)
set_source_files_properties(base/version.cc PROPERTIES
  COMPILE_DEFINITIONS INLAY_VERSION="${PROJECT_VERSION}")

# Folders that instantiate the same templates are compiled as one, so their private names must
# differ. Any other is compiled by itself.
unity_groups(inlay_server)
function(join_folders group)
  list(TRANSFORM ARGN APPEND /*.cc)
  file(GLOB members ${ARGN})
  list(REMOVE_ITEM members ${loading})
  set_source_files_properties(${members} PROPERTIES UNITY_GROUP ${group})
endfunction()
join_folders(core admission base metrics model repository service)
join_folders(transports grpc http net)
join_folders(text_apis cohere openai tei text_api)
set_source_files_properties(apis.cc server.cc PROPERTIES UNITY_GROUP core)

target_link_libraries(inlay_server
  PUBLIC inlay_engine inlay_proto inlay_text prometheus-cpp::core
  PRIVATE Boost::url CURL::libcurl nlohmann_json::nlohmann_json OpenSSL::SSL
    ${NGHTTP2_LIBRARY} simdjson::simdjson spdlog::spdlog ZLIB::ZLIB)
target_include_directories(inlay_server SYSTEM PRIVATE ${NGHTTP2_INCLUDE_DIR})
if(TARGET absl::log_globals)
  target_link_libraries(inlay_server PRIVATE absl::log_globals)
endif()

add_custom_target(name_build BYPRODUCTS build_generated.h
  COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR}
    -P ${PROJECT_SOURCE_DIR}/cmake/name_build.cmake)
add_dependencies(inlay_server name_build)
