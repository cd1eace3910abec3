#include "cli/file.h"

#include <sys/stat.h>

#include <cerrno>
#include <fstream>

#include "absl/strings/str_cat.h"

namespace inlay::cli {

absl::StatusOr<FileReader> FileReader::Open(const std::string& path) {
  std::FILE* file = std::fopen(path.c_str(), "rb");
  if (file == nullptr) return absl::ErrnoToStatus(errno, "cannot open it");
  return FileReader(file);
}

absl::StatusOr<size_t> FileReader::Read(void* data, size_t bytes) {
  const size_t count = std::fread(data, 1, bytes, file_.get());
  if (std::ferror(file_.get()) != 0) {
    return absl::ErrnoToStatus(errno, "cannot read it");
  }
  return count;
}

std::optional<size_t> FileReader::BytesLeft() const {
  struct stat about;
  if (fstat(fileno(file_.get()), &about) != 0 || !S_ISREG(about.st_mode)) {
    return std::nullopt;
  }
  return about.st_size - std::ftell(file_.get());
}

absl::Status WriteFile(const std::string& path,
                       std::initializer_list<absl::string_view> parts) {
  std::ofstream file(path, std::ios::binary);
  for (const absl::string_view part : parts) {
    file.write(part.data(), static_cast<std::streamsize>(part.size()));
  }
  file.close();
  if (file) return absl::OkStatus();
  const int error = errno;
  return absl::ErrnoToStatus(error, absl::StrCat("cannot write ", path));
}

}  // namespace inlay::cli
