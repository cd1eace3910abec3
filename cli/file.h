// Files, with errors that give the system's reason.
#ifndef CLI_FILE_H_
#define CLI_FILE_H_

#include <cstddef>
#include <cstdio>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace inlay::cli {

// Reads from start to end, so a pipe serves too. Errors omit the path.
class FileReader {
 public:
  static absl::StatusOr<FileReader> Open(const std::string& path);

  // Returns the bytes read: fewer than `bytes` only at the end of the file.
  absl::StatusOr<size_t> Read(void* data, size_t bytes);

  // The bytes that are still to read. Only a regular file can tell.
  std::optional<size_t> BytesLeft() const;

 private:
  explicit FileReader(std::FILE* file) : file_(file, std::fclose) {}

  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
};

// Replaces the file at `path` with `parts`, one after another.
absl::Status WriteFile(const std::string& path,
                       std::initializer_list<absl::string_view> parts);

}  // namespace inlay::cli

#endif  // CLI_FILE_H_
