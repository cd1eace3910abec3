add_library(inlay_tensor
  tensor/buffer.cc
  tensor/data_type.cc
  tensor/dictionary.cc
  tensor/quote.cc
  tensor/shape.cc
  tensor/tensor.cc)
target_link_libraries(inlay_tensor PUBLIC
  absl::flat_hash_map absl::inlined_vector absl::span absl::status absl::statusor absl::strings)
target_compile_features(inlay_tensor PUBLIC cxx_std_20)
target_include_directories(inlay_tensor PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
# GCC 12 takes an InlinedVector's unused inline storage for an uninitialised read.
target_compile_options(inlay_tensor PUBLIC
  $<BUILD_INTERFACE:$<$<CXX_COMPILER_ID:GNU>:-Wno-uninitialized>>)

add_library(inlay_geometry
  geometry/compose.cc
  geometry/nest.cc
  geometry/padded_image.cc
  geometry/region.cc
  geometry/tiling.cc
  geometry/view.cc)
target_link_libraries(inlay_geometry PUBLIC inlay_tensor)

find_package(hwy REQUIRED)

add_library(inlay_kernels
  kernels/attention.cc
  kernels/blend.cc
  kernels/cached_attention.cc
  kernels/conv/depthwise.cc
  kernels/conv/int8_depthwise.cc
  kernels/conv/winograd.cc
  kernels/copy.cc
  kernels/distances.cc
  kernels/elementwise.cc
  kernels/elementwise_plain.cc
  kernels/forest.cc
  kernels/fourier.cc
  kernels/gather.cc
  kernels/gemm/bf16.cc
  kernels/gemm/blocks.cc
  kernels/gemm/f16.cc
  kernels/gemm/f32.cc
  kernels/gemm/int8.cc
  kernels/gemm/int8_rows.cc
  kernels/gemm/pack_blocks.cc
  kernels/gemm/pack_weights.cc
  kernels/gemm/table.cc
  kernels/normalize.cc
  kernels/recurrent_cell.cc
  kernels/reduce.cc
  kernels/target.cc)
target_link_libraries(inlay_kernels PUBLIC inlay_geometry hwy::hwy)
# Only the targets in kernels/target.cc. SSSE3 has too few users to compile for, SVE's vectors
# have no fixed size, and the later kinds of AVX-512 and NEON add nothing that the kernels use.
target_compile_definitions(inlay_kernels PUBLIC
  "$<BUILD_INTERFACE:HWY_DISABLED_TARGETS=~(HWY_AVX3|HWY_AVX2|HWY_SSE4|HWY_NEON|HWY_EMU128|HWY_SCALAR)>")
target_compile_options(inlay_kernels PRIVATE -fno-math-errno)
if(INLAY_ADDRESS_SANITIZER) # Counting the iterations of their loops would only slow the fuzzers.
  target_compile_options(inlay_kernels PRIVATE -fno-sanitize=fuzzer-no-link)
endif()
set_source_files_properties(kernels/elementwise_plain.cc PROPERTIES
  COMPILE_OPTIONS -O3)

add_library(inlay_engine
  exec/attention.cc
  exec/call.cc
  exec/command.cc
  exec/frame.cc
  exec/fused_block.cc
  exec/index.cc
  exec/map.cc
  exec/matmul.cc
  exec/normalize.cc
  exec/plan.cc
  exec/raster.cc
  exec/recurrent.cc
  exec/reduce.cc
  exec/window.cc
  exec/winograd.cc
  graph/expansion.cc
  graph/forest_node.cc
  graph/graph.cc
  graph/prune.cc
  graph/type_codes.cc
  image/decoder.cc
  image/jpeg.cc
  image/orientation.cc
  image/png.cc
  image/preprocessing.cc
  image/resizer.cc
  image/taps.cc
  image/webp.cc
  json/json.cc
  lower/any_type.cc
  lower/builder.cc
  lower/movement.cc
  lower/program.cc
  passes/cost_model.cc
  passes/destinations.cc
  passes/emit.cc
  passes/fit.cc
  passes/fuse/activations.cc
  passes/fuse/attention.cc
  passes/fuse/chains.cc
  passes/fuse/dataflow.cc
  passes/fuse/epilogues.cc
  passes/fuse/fuse.cc
  passes/fuse/layer_norm.cc
  passes/fused_blocks.cc
  passes/link.cc
  passes/number_formats.cc
  passes/placement.cc
  passes/resolve.cc
  passes/rows.cc
  passes/select.cc
  passes/unread_rows.cc
  plan/cache.cc
  plan/compile.cc
  plan/describe.cc
  plan/evaluate.cc
  plan/planner.cc
  plan/stages.cc
  plan/warming.cc
  rewrite/batch_norm.cc
  rewrite/captures.cc
  rewrite/dimensions.cc
  rewrite/duplicates.cc
  rewrite/fold.cc
  rewrite/halves.cc
  rewrite/int8_products.cc
  rewrite/log_softmax.cc
  rewrite/pack_weights.cc
  rewrite/rewrite.cc
  rewrite/slices.cc
  rewrite/strings.cc
  rewrite/weight_matrix.cc
  run/batching.cc
  run/flow.cc
  run/profiler.cc
  run/run.cc
  run/scheduler.cc
  run/stack.cc
  run/workspace.cc
  store/compile_cache.cc
  store/entry.cc
  store/folder.cc
  store/hash.cc
  store/mapping.cc
  system/caches.cc
  system/machine.cc
  system/memory_budget.cc
  system/thread_pool.cc
  trees/key_tests.cc
  trees/keys.cc
  trees/layout.cc
  trees/predict.cc
  weights/packing.cc
  weights/weight_store.cc
  engine.cc
  session.cc)
add_library(Inlay::engine ALIAS inlay_engine)
add_subdirectory(formats)
add_subdirectory(ops)
add_subdirectory(text)
add_custom_command(OUTPUT formats/onnx/onnx.pb.cc formats/onnx/onnx.pb.h
  COMMAND ${PROTOC} -I${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=. formats/onnx/onnx.proto
  DEPENDS formats/onnx/onnx.proto)
target_sources(inlay_engine PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/formats/onnx/onnx.pb.cc)
target_include_directories(inlay_engine SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
find_package(nlohmann_json REQUIRED)
target_link_libraries(inlay_engine
  PUBLIC inlay_kernels absl::flat_hash_map absl::flat_hash_set
    $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>
  PRIVATE absl::str_format jpeg png protobuf::libprotobuf re2 utf8proc webp webpdemux)
# Its loops over a block of rows are written for the compiler to vectorise.
set_source_files_properties(trees/keys.cc PROPERTIES COMPILE_OPTIONS -O3 SKIP_UNITY_BUILD_INCLUSION ON)

if(INLAY_THREAD_SANITIZER)
  target_sources(inlay_engine PRIVATE system/threads_std.cc)
else()
  find_package(TBB REQUIRED)
  target_sources(inlay_engine PRIVATE system/threads_tbb.cc)
  target_link_libraries(inlay_engine PRIVATE TBB::tbb)
endif()

find_package(FlatBuffers REQUIRED)
# FlexBuffers would otherwise need its library, to parse text as numbers.
target_compile_definitions(inlay_engine PRIVATE FLATBUFFERS_LOCALE_INDEPENDENT=0)
function(add_schema schema)
  get_filename_component(folder ${schema} DIRECTORY)
  add_custom_command(OUTPUT ${schema}_generated.h
    COMMAND ${FLATC} --cpp --scoped-enums ${ARGN} -o ${folder}
            ${CMAKE_CURRENT_SOURCE_DIR}/${schema}.fbs
    DEPENDS ${schema}.fbs)
  target_sources(inlay_engine PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${schema}_generated.h)
endfunction()
add_schema(formats/mnn/mnn)
add_schema(formats/tflite/tflite)
add_schema(store/stored --gen-object-api)

unity_groups(inlay_tensor)
unity_groups(inlay_geometry)
unity_groups(inlay_engine)
