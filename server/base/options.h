// What an operator may set. docs/server.md has the flags.
#ifndef SERVER_BASE_OPTIONS_H_
#define SERVER_BASE_OPTIONS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "server/base/credentials.h"
#include "server/base/runtime.h"
#include "server/base/trace_options.h"

namespace inlay {

enum class ModelControl : uint8_t {
  kNone,      // All models are loaded at the start, and stay.
  kPoll,      // They follow the folder.
  kExplicit,  // They follow the load and unload calls.
};

// Where Inlay's own habits differ from Triton's.
struct Policies {
  // For a request that finds no room in the queue or the transfer budget.
  absl::StatusCode overload_code = absl::StatusCode::kResourceExhausted;
  // For one that has waited in the queue past its timeout.
  absl::StatusCode timeout_code = absl::StatusCode::kDeadlineExceeded;
  // If not, a request can only shorten its config's timeout, where that allows.
  bool request_may_set_timeout = true;
  // Whether Triton's counters are added to the metrics.
  bool triton_metrics = false;
  // Whether a model's folder and its config are read and completed as Triton
  // does, where that differs. docs/migrating.md lists how.
  bool tritons_configs = false;
  // Whether the server's name and a few errors have the words that Triton's
  // clients look for.
  bool tritons_words = false;
};

// What --triton-compat chooses.
inline constexpr Policies kTritonPolicies = {
    .overload_code = absl::StatusCode::kUnavailable,
    .timeout_code = absl::StatusCode::kUnavailable,
    .request_may_set_timeout = false,
    .triton_metrics = true,
    .tritons_configs = true,
    .tritons_words = true};

// How to load a model, unless its config has settings of its own.
struct LoadSettings {
  Precision precision = Precision::kFloat32;
  FolderOptions folder;
  std::string
      config_name;  // Of a file in configs/, which outranks config.pbtxt.
  std::optional<FilOptions> fil;  // Only a config sets it.
  Policies policies;              // The service gives it the server's.
};

struct ModelOptions {
  // Each a model's file or folder, a folder of those, or hf://OWNER/NAME.
  std::vector<std::string> paths = {"."};
  // Those of them that are downloads, and so are one Hugging Face folder,
  // whatever other programs have put there.
  std::vector<std::string> snapshots;
  std::string name;  // If set, the path holds one model, which has this name.
  LoadSettings settings;
  int versions = 1;  // How many of each model's newest to serve; 0 for all.
  ModelControl control = ModelControl::kNone;
  double poll_seconds = 5;        // 0 is never.
  std::vector<std::string> load;  // At the start, under kExplicit. "*" is all.
  // Whether one model that fails at the start stops the server. If none, only
  // all of them do.
  std::optional<bool> exit_on_error;
  bool strict_readiness = false;  // Not ready while any model has failed.
};

struct RequestOptions {
  int64_t queue_requests = 1024;  // For each model.
  // By default a sixteenth of the memory, up to 512 MiB.
  std::optional<int64_t> queue_bytes;
  // By default a thirty-second of the memory, up to 1 GiB.
  std::optional<int64_t> max_message_bytes;
  bool allows_shared_memory = false;
  int64_t max_sequences = 10'000;
  std::optional<int64_t> state_bytes;  // By default a sixteenth of the memory.
};

struct Listener {
  int port;
  std::string host;  // If empty, the server's.
  bool on = true;
};

// When the gRPC port lets a connection go, in milliseconds. The defaults are
// gRPC's own.
struct ConnectionTimes {
  int age =
      0;  // After about this, a client is asked to connect anew. 0 is never.
  // A client that is silent this long is pinged, and then has this long to
  // answer.
  int keepalive = 7'200'000;
  int keepalive_timeout = 20'000;
  bool pings_without_calls = false;
};

struct ServerOptions {
  ModelOptions models;
  std::string host = "localhost";
  Listener http = {8000};
  Listener grpc = {8001};
  Listener metrics = {8002};
  ConnectionTimes grpc_times;
  Policies policies;
  RuntimeOptions runtime;
  RequestOptions requests;
  TlsFiles tls;
  std::string token_file;
  // If not, the ports open at once, and the server is ready later.
  bool loads_before_listening = false;
  TraceOptions tracing;
  double slow_request_ms =
      0;  // One that takes this long is logged. 0 is never.
  // With the time that gRPC then takes to close, this is within the ten seconds
  // that `docker stop` waits.
  double exit_timeout_seconds = 8;
};

}  // namespace inlay

#endif  // SERVER_BASE_OPTIONS_H_
