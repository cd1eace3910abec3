# Gives Inlay::client and Inlay::engine. They are static, so a program also links
# what they use. Name one as a component to need only its libraries.
include(CMakeFindDependencyMacro)
enable_language(C) # gRPC's dependencies are found with it.
if(NOT Inlay_FIND_COMPONENTS)
  set(Inlay_FIND_COMPONENTS client engine)
endif()

find_dependency(absl)
if(client IN_LIST Inlay_FIND_COMPONENTS)
  find_dependency(gRPC CONFIG)
endif()
if(NOT TARGET protobuf::libprotobuf)
  find_package(Protobuf CONFIG QUIET)
endif()
if(NOT TARGET protobuf::libprotobuf)
  find_dependency(Protobuf)
endif()
if(engine IN_LIST Inlay_FIND_COMPONENTS)
  find_dependency(hwy)
  find_dependency(TBB)
endif()
include(${CMAKE_CURRENT_LIST_DIR}/InlayTargets.cmake)
