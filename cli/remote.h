// Reaching a server, as the command line's flags describe it.
#ifndef CLI_REMOTE_H_
#define CLI_REMOTE_H_

#include <string>

#include "absl/status/statusor.h"
#include "inlay/client.h"
#include "server/base/credentials.h"

namespace inlay::cli {

struct RemoteFlags {
  std::string server = "127.0.0.1:8001";
  bool tls = false;  // Any of the files below implies it.
  TlsFiles tls_files;
  std::string token_file;
  int attempts = 1;
};

// Reads the files that the flags name.
absl::StatusOr<ClientOptions> ClientOptionsOf(const RemoteFlags& flags);

// With those options. The client's first call connects.
absl::StatusOr<Client> MakeClient(const RemoteFlags& flags);

}  // namespace inlay::cli

#endif  // CLI_REMOTE_H_
