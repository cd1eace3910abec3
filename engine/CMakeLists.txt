add_library(inlay_tensor
  tensor/buffer.cc
  tensor/data_type.cc
  tensor/shape.cc
  tensor/tensor.cc)
target_link_libraries(inlay_tensor PUBLIC
  absl::inlined_vector absl::span absl::status absl::statusor absl::strings)
