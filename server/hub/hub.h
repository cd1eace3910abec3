// Models from Hugging Face's hub, kept in the cache that its own libraries use.
#ifndef SERVER_HUB_HUB_H_
#define SERVER_HUB_HUB_H_

#include <string>

#include "absl/status/statusor.h"
#include "server/base/runtime.h"

namespace inlay::hub {

// For hf://OWNER/NAME[@REVISION], the cached folder, once it has all the files
// that loading it with `options` needs. Any other path is returned as it is.
//
// It may take long. Only a path that the operator gave may be passed to it.
absl::StatusOr<std::string> LocalPath(const std::string& path,
                                      const FolderOptions& options);

}  // namespace inlay::hub

#endif  // SERVER_HUB_HUB_H_
