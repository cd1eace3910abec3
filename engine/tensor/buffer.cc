#include "engine/tensor/buffer.h"

#include <new>

#include "engine/tensor/status.h"

namespace inlay {

absl::StatusOr<Buffer> Buffer::Allocate(int64_t bytes) {
  Buffer buffer;
  buffer.data_.reset(static_cast<std::byte*>(
      ::operator new(bytes, std::align_val_t{kAlignment}, std::nothrow)));
  if (!buffer.data_) {
    return absl::ResourceExhaustedError(
        absl::StrCat("out of memory: cannot allocate ", bytes, " bytes"));
  }
  buffer.size_ = bytes;
  return buffer;
}

absl::Status Buffer::Reserve(int64_t bytes) {
  if (data_ && bytes <= size_) return absl::OkStatus();
  data_.reset();
  INLAY_ASSIGN_OR_RETURN(*this, Allocate(bytes));
  return absl::OkStatus();
}

void Buffer::Free::operator()(std::byte* data) const {
  ::operator delete(data, std::align_val_t{kAlignment});
}

}  // namespace inlay
