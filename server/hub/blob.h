// Downloads one file's content into the cache, where it is named by its
// checksum.
#ifndef SERVER_HUB_BLOB_H_
#define SERVER_HUB_BLOB_H_

#include <filesystem>
#include <string>

#include "absl/status/status.h"
#include "server/hub/transfer.h"

namespace inlay::hub {

struct Blob {
  std::string shown;  // The file's name, for people.
  std::string url;
  // Its name is a large file's SHA-256, or a small one's hash in Git.
  std::filesystem::path path;
  std::filesystem::path lock;  // Other programs take the same one.
};

// Does nothing if it is there. It resumes what any program left unfinished, and
// gives the file its name only once its checksum is right.
absl::Status DownloadBlob(const Blob& blob, Transfers& transfers);

}  // namespace inlay::hub

#endif  // SERVER_HUB_BLOB_H_
