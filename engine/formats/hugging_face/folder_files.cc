#include "engine/formats/hugging_face/folder_files.h"

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "absl/strings/ascii.h"
#include "engine/formats/git_lfs.h"
#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"

namespace inlay {

absl::StatusOr<bool> FolderFiles::Has(const std::string& name) {
  const std::filesystem::path relative = name;
  if (relative.is_absolute() || std::ranges::count(relative, "..") != 0 ||
      std::ranges::any_of(name, absl::ascii_iscntrl))
    return Invalid(Quote(name), " is not a file within the model's folder");
  if (fetch_) INLAY_RETURN_IF_ERROR(fetch_(name));
  const std::string path = root_ / relative;
  stamps_.try_emplace(path, StampOf(path));
  // A broken link is an error to report, and not a setting that was left out.
  std::error_code error;
  return std::filesystem::exists(std::filesystem::symlink_status(path, error));
}

absl::StatusOr<std::string> FolderFiles::PathOf(const std::string& name) {
  INLAY_RETURN_IF_ERROR(Has(name).status());
  const std::string path = std::filesystem::path(root_) / name;
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(path, error);
  if (error) return absl::NotFoundError(name + ": " + error.message());
  if (size == 0) return Invalid(name, ": the file is empty");
  std::ifstream file(path, std::ios::binary);
  if (!file) return absl::ErrnoToStatus(errno, name);
  std::string start(32, '\0');
  file.read(start.data(), std::ssize(start));
  if (const absl::Status real = RefuseLfsPointer(start); !real.ok())
    return Annotate(real, name);
  return path;
}

absl::StatusOr<std::string> FolderFiles::Read(const std::string& name) {
  // The largest published tokenisers have about a quarter of this.
  constexpr uintmax_t kMaxBytes = 128 << 20;
  INLAY_ASSIGN_OR_RETURN(const std::string path, PathOf(name));
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(path, error);
  if (size > kMaxBytes)
    return Invalid(name, ": it is over the limit of ", kMaxBytes, " bytes");
  std::string bytes(size, '\0');
  if (!std::ifstream(path, std::ios::binary)
           .read(bytes.data(), std::ssize(bytes)))
    return Invalid(name, ": it could not be read to its end");
  return bytes;
}

absl::StatusOr<JsonDocument> FolderFiles::ReadJson(const std::string& name) {
  constexpr int64_t kMaxValues = 8'000'000;  // Likewise.
  INLAY_ASSIGN_OR_RETURN(const bool exists, Has(name));
  absl::StatusOr<JsonDocument> document = JsonDocument();
  if (exists) {
    INLAY_ASSIGN_OR_RETURN(const std::string text, Read(name));
    document = JsonDocument::Parse(text, kMaxValues);
    if (!document.ok()) return Annotate(document.status(), name);
  }
  document->set_name(name);
  return document;
}

}  // namespace inlay
