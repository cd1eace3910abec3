// The subcommands. Each prints its results on standard output and notes on
// standard error, and leaves an error for main to print.
#ifndef CLI_COMMANDS_H_
#define CLI_COMMANDS_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "server/server.h"

namespace inlay::cli {

inline constexpr char kDefaultServer[] = "127.0.0.1:8001";

// Returns after SIGTERM or SIGINT. Call it before any thread has started.
absl::Status Serve(const ServerOptions& options);

struct StatusFlags {
  std::string model;  // May be empty.
  std::string server = kDefaultServer;
};
absl::Status ShowStatus(const StatusFlags& flags);

struct InferFlags {
  std::string model;
  std::vector<std::string> inputs;  // NAME=FILE.npy
  std::string output_dir;           // May be empty.
  std::string server = kDefaultServer;
};
absl::Status Infer(const InferFlags& flags);

// A model file to run in this process.
struct LocalFlags {
  std::string file;
  std::vector<std::string> inputs;  // NAME=FILE.npy
  int threads = 0;
};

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

struct BenchFlags {
  LocalFlags local;
  std::vector<std::string> shapes;  // NAME=1x16
  double seconds = 2;
  bool profile = false;
  std::string trace;  // May be empty.
  bool json = false;
};
absl::Status Bench(const BenchFlags& flags);

}  // namespace inlay::cli

#endif  // CLI_COMMANDS_H_
