#include "engine/store/hash.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <cerrno>
#include <fstream>

#include "absl/strings/str_cat.h"

namespace inlay {
namespace {

class Hasher {
 public:
  Hasher() { XXH3_128bits_reset(&state_); }

  void Add(std::string_view bytes) {
    XXH3_128bits_update(&state_, bytes.data(), bytes.size());
  }

  std::string Digits() const {
    const XXH128_hash_t hash = XXH3_128bits_digest(&state_);
    return absl::StrCat(absl::Hex(hash.high64, absl::kZeroPad16),
                        absl::Hex(hash.low64, absl::kZeroPad16));
  }

 private:
  XXH3_state_t state_{};
};

}  // namespace

std::string Hash(absl::Span<const std::string_view> pieces) {
  Hasher hasher;
  for (const std::string_view piece : pieces) hasher.Add(piece);
  return hasher.Digits();
}

absl::StatusOr<std::string> HashFile(const std::string& path) {
  Hasher hasher;
  std::ifstream file(path, std::ios::binary);
  std::string block(size_t{256} << 10,
                    '\0');  // Stays in the second-level cache.
  while (file.read(block.data(), std::ssize(block)).gcount() > 0) {
    hasher.Add({block.data(), static_cast<size_t>(file.gcount())});
  }
  if (!file.eof()) return absl::ErrnoToStatus(errno, path);
  return hasher.Digits();
}

}  // namespace inlay
