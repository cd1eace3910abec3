// The subcommands. Each prints its results on standard output and notes on
// standard error, and leaves an error for main to print.
#ifndef CLI_COMMANDS_H_
#define CLI_COMMANDS_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "cli/remote.h"
#include "server/base/log.h"
#include "server/base/options.h"

namespace inlay::cli {

struct ServeFlags {
  ServerOptions server;
  LogFormat log_format = LogFormat::kText;
  LogLevel log_level = LogLevel::kInfo;
  LogFilter log_filter;              // The level narrows it.
  std::vector<std::string> skipped;  // Flags to warn of.
  // These outrank the OTEL_ variables.
  std::string otlp_endpoint;
  std::optional<int32_t> trace_rate;
  std::vector<std::string> trace_config;  // Triton's: [MODE,]SETTING=VALUE.
};
// Returns after SIGTERM or SIGINT. Call it before any thread has started.
absl::Status Serve(const ServeFlags& flags);

struct TritonFlags {
  TritonFlags();  // Sets Triton's defaults.

  // Those that tune what Inlay does not have, or sizes by itself.
  static std::vector<std::string> Skipped();
  // Switches for what it lacks, which may be set to false.
  static std::vector<std::string> OnlyOff();

  ServeFlags serve;
  bool use_tls = false;
  bool use_mutual_tls = false;
  TlsFiles tls;
};
absl::Status ServeAsTriton(const TritonFlags& flags);

// Applies Triton's --trace-config. Adds what has no effect to `skipped`.
absl::Status ApplyTraceConfig(absl::Span<const std::string> config,
                              TraceOptions& options,
                              std::vector<std::string>& skipped);

struct StatusFlags {
  std::string model;  // May be empty.
  RemoteFlags remote;
};
absl::Status ShowStatus(const StatusFlags& flags);

struct InferFlags {
  std::string model;
  std::vector<std::string> inputs;  // NAME=FILE.npy
  std::vector<std::string> texts;   // NAME=TEXT
  std::string output_dir;           // May be empty.
  RemoteFlags remote;
};
absl::Status Infer(const InferFlags& flags);

struct ProfileFlags {
  std::string model;
  std::string version;  // May be empty.
  double seconds = 5;
  bool json = false;
  RemoteFlags remote;
};
absl::Status ProfileServer(const ProfileFlags& flags);

struct ChatFlags {
  std::string model;  // May be empty.
  std::string system;
  double temperature = -1;  // Negative for the model's own.
  int max_tokens = 1024;
  RemoteFlags remote;
};
absl::Status Chat(const ChatFlags& flags);

// A model file to run in this process.
struct LocalFlags {
  std::string file;
  std::vector<std::string> inputs;  // NAME=FILE.npy
  int threads = 0;
  Precision precision = Precision::kFloat32;
  FolderOptions folder;
};

// Notes if the CPU lacks the precision.
absl::StatusOr<std::unique_ptr<Session>> LoadLocal(const LocalFlags& flags,
                                                   Runtime& runtime);

struct RunFlags {
  LocalFlags local;
  std::string output_dir;  // May be empty.
};
absl::Status Run(const RunFlags& flags);

struct ExplainFlags {
  LocalFlags local;
  std::vector<std::string> shapes;  // NAME=1x16
  bool json = false;
};
absl::Status Explain(const ExplainFlags& flags);

struct CheckFlags {
  LocalFlags local;
  std::vector<std::string> shapes;  // NAME=1x16
  double seconds = 2;
};
absl::Status Check(const CheckFlags& flags);

struct BenchFlags {
  LocalFlags local;                 // With a server, `file` names its model.
  std::vector<std::string> shapes;  // NAME=1x16
  double seconds = 2;
  bool json = false;

  // For a file.
  bool profile = false;
  std::string trace;  // May be empty.

  // For a server.
  RemoteFlags remote = {.server = ""};
  int concurrency = 1;
  double rate = 0;  // Requests a second, in place of `concurrency`; or 0.
  double timeout_seconds = 60;
};
absl::Status BenchFile(const BenchFlags& flags);
absl::Status BenchServer(const BenchFlags& flags);

}  // namespace inlay::cli

#endif  // CLI_COMMANDS_H_
