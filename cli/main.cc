// The flags of every subcommand. They are all here because CLI11 is slow to
// compile.
#include <CLI/CLI.hpp>
#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "cli/commands.h"
#include "server/service.h"

namespace inlay::cli {
namespace {

constexpr int kUsageError = 2;

// Adds subcommands to a parser. The one that is chosen runs during parsing.
class Subcommands {
 public:
  explicit Subcommands(CLI::App& app) : app_(app) {}

  template <typename Flags>
  void Add(const char* name, const char* help,
           void (*add_flags)(CLI::App&, Flags&),
           absl::Status (*run)(const Flags&)) {
    auto flags = std::make_shared<Flags>();
    CLI::App& command = *app_.add_subcommand(name, help);
    add_flags(command, *flags);
    command.callback([this, flags, run] { result_ = run(*flags); });
  }

  const absl::Status& result() const { return result_; }

 private:
  CLI::App& app_;
  absl::Status result_;
};

void AddThreads(CLI::App& command, int& threads) {
  constexpr int kMaxThreads = 1024;  // Catches a slip before it starts them.
  command
      .add_option("--threads", threads,
                  "Threads that compute; 0, the default, is one per CPU")
      ->check(CLI::Range(0, kMaxThreads).description(""));
}

void AddPort(CLI::App& command, const char* name, int& port, const char* help) {
  command.add_option(name, port, help)
      ->check(CLI::Range(0, 65535).description(""))
      ->capture_default_str();
}

void AddServer(CLI::App& command, std::string& server) {
  command.add_option("--server", server, "The server's gRPC address")
      ->type_name("HOST:PORT")
      ->capture_default_str();
}

void AddInputs(CLI::App& command, std::vector<std::string>& inputs) {
  command.add_option("--input", inputs, "An input, as saved by numpy.save")
      ->type_name("NAME=FILE.npy");
}

void AddShapes(CLI::App& command, std::vector<std::string>& shapes) {
  command.add_option("--shape", shapes, "The shape of an input to generate")
      ->type_name("NAME=1x16");
}

void AddOutputDir(CLI::App& command, std::string& dir) {
  command.add_option("--output-dir", dir, "Save outputs as DIR/<output>.npy")
      ->type_name("DIR");
}

void AddLocal(CLI::App& command, LocalFlags& flags) {
  command.add_option("file", flags.file, "An ONNX model")->required();
  AddInputs(command, flags.inputs);
  AddThreads(command, flags.threads);
}

void AddServeFlags(CLI::App& command, ServerOptions& options) {
  command
      .add_option("path", options.path,
                  "A model file, or a folder of .onnx files")
      ->capture_default_str();
  command
      .add_option("--host", options.host,
                  "The IPv4 address to listen on; 0.0.0.0 for all")
      ->capture_default_str();
  AddPort(command, "--grpc-port", options.grpc_port,
          "The gRPC port; 0 picks a free one");
  AddPort(command, "--metrics-port", options.metrics_port,
          "The port of /metrics; 0 picks a free one");
  AddThreads(command, options.runtime.threads);
  command
      .add_option_function<uint64_t>(
          "--cache-size",
          [&options](uint64_t bytes) {
            options.runtime.cache_bytes = static_cast<int64_t>(bytes);
          },
          "Memory for the plan and shape caches of all models")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description(""))
      ->check(CLI::Range(uint64_t{0}, uint64_t{INT64_MAX}).description(""))
      ->type_name("SIZE")
      ->default_str(std::to_string(options.runtime.cache_bytes >> 20) + "MiB");
}

void AddStatusFlags(CLI::App& command, StatusFlags& flags) {
  command.add_option("model", flags.model, "A model to describe");
  AddServer(command, flags.server);
}

void AddInferFlags(CLI::App& command, InferFlags& flags) {
  command.add_option("model", flags.model, "The model's name")->required();
  AddInputs(command, flags.inputs);
  AddOutputDir(command, flags.output_dir);
  AddServer(command, flags.server);
}

void AddRunFlags(CLI::App& command, RunFlags& flags) {
  AddLocal(command, flags.local);
  AddOutputDir(command, flags.output_dir);
}

void AddExplainFlags(CLI::App& command, ExplainFlags& flags) {
  AddLocal(command, flags.local);
  AddShapes(command, flags.shapes);
  command.add_flag("--json", flags.json, "Print JSON");
}

void AddBenchFlags(CLI::App& command, BenchFlags& flags) {
  constexpr double kMaxSeconds = 3600;
  AddLocal(command, flags.local);
  AddShapes(command, flags.shapes);
  command.add_option("--seconds", flags.seconds, "How long to measure")
      ->check(CLI::Range(0.0, kMaxSeconds).description(""))
      ->capture_default_str();
  command.add_flag("--profile", flags.profile, "Time each command");
  command
      .add_option("--trace", flags.trace,
                  "Save the last run's commands for Perfetto")
      ->type_name("FILE");
  command.add_flag("--json", flags.json, "Print JSON");
}

int Main(int argc, char** argv) {
  CLI::App app("Serves ONNX models on CPUs over gRPC.", kServerName);
  app.set_version_flag("--version",
                       std::string(kServerName) + " " + ServerVersion());
  app.require_subcommand(0, 1);

  Subcommands commands(app);
  commands.Add("serve", "Serve models", AddServeFlags, Serve);
  commands.Add("status", "Check a server, or describe one of its models",
               AddStatusFlags, ShowStatus);
  commands.Add("infer", "Send a server one request", AddInferFlags, Infer);
  commands.Add("run", "Run a model file once, with no server", AddRunFlags,
               Run);
  commands.Add("explain", "Show a model's plan for given shapes",
               AddExplainFlags, Explain);
  commands.Add("bench", "Time a model file", AddBenchFlags, Bench);

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? EXIT_SUCCESS : kUsageError;
  }
  if (app.get_subcommands().empty()) {
    std::cerr << app.help();
    return kUsageError;
  }
  if (!commands.result().ok()) {
    std::cerr << "error: " << commands.result().message() << '\n';
    return EXIT_FAILURE;
  }
  if (!std::cout.flush()) {
    std::cerr << "error: cannot write to standard output\n";
    return EXIT_FAILURE;
  }
  return EXIT_SUCCESS;
}

}  // namespace
}  // namespace inlay::cli

int main(int argc, char** argv) { return inlay::cli::Main(argc, argv); }
