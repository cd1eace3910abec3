// Owned, aligned, uninitialised memory.
#ifndef ENGINE_TENSOR_BUFFER_H_
#define ENGINE_TENSOR_BUFFER_H_

#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"

namespace inlay {

// A cache line, and the widest vector.
inline constexpr int64_t kAlignment = 64;

class Buffer {
 public:
  Buffer() = default;

  // Fails with RESOURCE_EXHAUSTED if the system refuses.
  static absl::StatusOr<Buffer> Allocate(int64_t bytes);

  // Makes room for at least `bytes`. The contents are lost if it grows.
  absl::Status Reserve(int64_t bytes);

  std::byte* data() const { return data_.get(); }
  int64_t size() const { return data_ ? size_ : 0; }

 private:
  struct Free {
    void operator()(std::byte* data) const;
  };

  std::unique_ptr<std::byte, Free> data_;
  int64_t size_ = 0;
};

}  // namespace inlay

#endif  // ENGINE_TENSOR_BUFFER_H_
