#include "cli/remote.h"

#include "engine/tensor/status.h"

namespace inlay::cli {

absl::StatusOr<ClientOptions> ClientOptionsOf(const RemoteFlags& flags) {
  INLAY_ASSIGN_OR_RETURN(const TlsFiles pem, ReadTlsFiles(flags.tls_files));
  ClientOptions options{.attempts = flags.attempts};
  if (flags.tls || !pem.authorities.empty() || !pem.certificate.empty()) {
    options.tls = {pem.authorities, pem.certificate, pem.key};
  }
  INLAY_ASSIGN_OR_RETURN(options.token, ReadToken(flags.token_file));
  return options;
}

absl::StatusOr<Client> MakeClient(const RemoteFlags& flags) {
  INLAY_ASSIGN_OR_RETURN(const ClientOptions options, ClientOptionsOf(flags));
  return Client(flags.server, options);
}

}  // namespace inlay::cli
