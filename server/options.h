// What an operator may set. docs/server.md has the flags.
#ifndef SERVER_OPTIONS_H_
#define SERVER_OPTIONS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engine/session.h"
#include "server/credentials.h"

namespace inlay {

enum class ModelControl : uint8_t {
  kNone,      // All models are loaded at the start, and stay.
  kPoll,      // They follow the folder.
  kExplicit,  // They follow the load and unload calls.
};

struct ModelOptions {
  std::string path = ".";  // A model file, or a folder of them.
  int versions = 1;  // How many of each model's newest to serve; 0 for all.
  ModelControl control = ModelControl::kNone;
  double poll_seconds = 5;
  std::vector<std::string> load;  // At the start, under kExplicit. "*" is all.
};

struct RequestOptions {
  int64_t queue_requests = 1024;  // For each model.
  // By default an eighth of the memory, up to 512 MiB.
  std::optional<int64_t> queue_bytes;
  int64_t max_message_bytes = int64_t{1} << 30;
};

struct ServerOptions {
  ModelOptions models;
  std::string host = "127.0.0.1";
  int grpc_port = 8001;
  int metrics_port = 8002;
  RuntimeOptions runtime;
  RequestOptions requests;
  TlsFiles tls;
  std::string token_file;
  // With the time that gRPC then takes to close, this is within the ten seconds
  // that `docker stop` waits.
  double exit_timeout_seconds = 8;
};

}  // namespace inlay

#endif  // SERVER_OPTIONS_H_
