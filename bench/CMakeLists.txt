foreach(name cache_bench raster_bench)
  add_executable(${name} EXCLUDE_FROM_ALL ${name}.cc)
  target_link_libraries(${name} PRIVATE inlay_engine)
endforeach()
