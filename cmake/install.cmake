# What `cmake --install` copies, and the two Debian packages that CPack makes of it.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

install(TARGETS inlay COMPONENT server)
install(FILES deploy/inlay.service DESTINATION lib/systemd/system COMPONENT server)
install(FILES cli/completion.bash RENAME inlay
  DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions COMPONENT server)
install(FILES examples/digits/digits.onnx examples/digits/seven.npy
  deploy/alerts.yml deploy/grafana/dashboard.json deploy/haproxy.cfg
  DESTINATION ${CMAKE_INSTALL_DATADIR}/inlay COMPONENT server)
set(manual ${CMAKE_INSTALL_DATADIR}/doc/inlay)
install(FILES README.md CHANGELOG.md DESTINATION ${manual} COMPONENT server)
install(DIRECTORY docs DESTINATION ${manual} COMPONENT server)

set(libraries client engine geometry kernels proto tensor)
foreach(name ${libraries})
  set_target_properties(inlay_${name} PROPERTIES EXPORT_NAME ${name})
  install(TARGETS inlay_${name} EXPORT InlayTargets COMPONENT dev)
endforeach()
set(config_dir ${CMAKE_INSTALL_LIBDIR}/cmake/Inlay)
install(DIRECTORY include/inlay TYPE INCLUDE COMPONENT dev)
install(EXPORT InlayTargets NAMESPACE Inlay:: DESTINATION ${config_dir} COMPONENT dev)
write_basic_package_version_file(InlayConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/InlayConfig.cmake ${PROJECT_BINARY_DIR}/InlayConfigVersion.cmake
  DESTINATION ${config_dir} COMPONENT dev)

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The Inlay project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Inference server for Hugging Face, ONNX, MNN and TFLite models on CPUs")
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_SERVER_PACKAGE_NAME inlay)
set(CPACK_DEBIAN_SERVER_PACKAGE_SECTION science)
set(CPACK_DEBIAN_SERVER_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_SERVER_PACKAGE_DEPENDS ca-certificates) # For the hub.
set(CPACK_DEBIAN_SERVER_DESCRIPTION "The server and its command line.")
set(CPACK_DEBIAN_DEV_PACKAGE_NAME libinlay-dev)
set(CPACK_DEBIAN_DEV_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_DEV_DESCRIPTION "The C++ libraries: a client, and the engine.")
# Debian's CMake files for gRPC and Highway fail without the plugins and GoogleTest.
set(CPACK_DEBIAN_DEV_PACKAGE_DEPENDS
  "libabsl-dev, libgrpc++-dev, libgtest-dev, libhwy-dev, libjpeg62-turbo-dev, libpng-dev, libprotobuf-dev, libre2-dev, libtbb-dev, libutf8proc-dev, libwebp-dev, protobuf-compiler-grpc")
include(CPack)
