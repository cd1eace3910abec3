// The files of a model's folder, by their names within it.
#ifndef ENGINE_FORMATS_HUGGING_FACE_FOLDER_FILES_H_
#define ENGINE_FORMATS_HUGGING_FACE_FOLDER_FILES_H_

#include <functional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "engine/formats/file_stamp.h"
#include "engine/json/json.h"

namespace inlay {

// Errors begin with the file's name. A name that leads out of the folder is
// one.
class FolderFiles {
 public:
  // Puts a file in the folder, if it is to be had. So a download gets just the
  // files that reading the folder asks for.
  using Fetch = std::function<absl::Status(const std::string& name)>;

  // `stamps` gets each file that is asked for, and must outlive this.
  FolderFiles(std::string root, FileStamps& stamps, Fetch fetch = {})
      : root_(std::move(root)), stamps_(stamps), fetch_(std::move(fetch)) {}

  absl::StatusOr<bool> Has(const std::string& name);

  // Both fail if it is missing, or is a pointer of Git LFS.
  absl::StatusOr<std::string> PathOf(const std::string& name);
  absl::StatusOr<std::string> Read(const std::string& name);

  // Everything is absent from that of a missing file.
  absl::StatusOr<JsonDocument> ReadJson(const std::string& name);

 private:
  const std::string root_;
  FileStamps& stamps_;
  const Fetch fetch_;
};

}  // namespace inlay

#endif  // ENGINE_FORMATS_HUGGING_FACE_FOLDER_FILES_H_
