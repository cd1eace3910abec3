// The subcommands, and the flags of those that do not serve.
#include <CLI/CLI.hpp>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/synchronization/mutex.h"
#include "cli/commands.h"
#include "cli/flag_kinds.h"
#include "cli/server_flags.h"
#include "server/base/version.h"

namespace inlay::cli {
namespace {

constexpr int kUsageError = 2;

// CLI11 takes an empty variable for an unset one, which would turn a guard off.
// Its newer versions do the same with one that fails its option's check.
void RefuseIgnoredVariables(CLI::App& command) {
  for (CLI::Option* option : command.get_options()) {
    const std::string& name = option->get_envname();
    const char* value = std::getenv(name.c_str());
    if (value == nullptr || !option->empty()) continue;
    if (*value != '\0') {
      option->add_result(std::string(value))->run_callback();  // It throws.
    } else if (option->get_type_name() == "FILE") {
      throw CLI::ValidationError(name, "the path is empty");
    }
  }
}

// CLI11 names only the flag, even if its value came from the environment.
std::string DescribeUsageError(const CLI::App* app, const CLI::Error& error) {
  if (app->get_subcommands().empty())
    return CLI::FailureMessage::help(app, error);
  std::string text = CLI::FailureMessage::simple(app, error);
  for (const CLI::App* command : app->get_subcommands()) {
    for (const CLI::Option* option : command->get_options()) {
      const std::string& name = option->get_envname();
      if (!Environment(name).empty() &&
          absl::StrContains(error.what(), option->get_name())) {
        absl::StrAppend(&text, "note: the environment sets ", name, "\n");
      }
    }
  }
  return text;
}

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
    for (CLI::Option* option : command.get_options()) {
      if (option->nonpositional() && option->get_configurable()) {
        AddEnvironment(*option);
      }
    }
    command.callback([this, &command, flags, run] {
      RefuseIgnoredVariables(command);
      result_ = run(*flags);
    });
  }

  const absl::Status& result() const { return result_; }

 private:
  CLI::App& app_;
  absl::Status result_;
};

CLI::Option* AddRemote(CLI::App& command, RemoteFlags& flags) {
  CLI::Option* server =
      command
          .add_option("--server", flags.server,
                      "The server's gRPC address, or replicas' IPv4 ones with "
                      "commas between")
          ->type_name("HOST:PORT")
          ->capture_default_str();
  command.add_flag("--tls", flags.tls,
                   "Use TLS, trusting the system's authorities");
  AddFile(command, "--ca-file", flags.tls_files.authorities,
          "Use TLS, trusting these authorities");
  CLI::Option* certificate =
      AddFile(command, "--client-cert", flags.tls_files.certificate,
              "Use TLS, presenting this certificate");
  CLI::Option* key = AddFile(command, "--client-key", flags.tls_files.key,
                             "That certificate's private key");
  certificate->needs(key);
  key->needs(certificate);
  AddFile(command, "--token-file", flags.token_file, "Send this bearer token");
  AddNumber(command, "--attempts", flags.attempts, 1, 5,
            "How often to make a call that gets UNAVAILABLE");
  return server;
}

void AddInputs(CLI::App& command, std::vector<std::string>& inputs) {
  command
      .add_option("--input", inputs,
                  "An input, as saved by numpy.save; for strings, a file of "
                  "lines; or an image")
      ->type_name("NAME=FILE.npy");
}

void AddTexts(CLI::App& command, std::vector<std::string>& texts) {
  command
      .add_option("--text", texts,
                  "One element of an input of strings; repeat it for more")
      ->type_name("NAME=TEXT")
      ->configurable(false);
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
  command
      .add_option("file", flags.file,
                  "A model's file or folder, or hf://OWNER/NAME")
      ->required();
  AddInputs(command, flags.inputs);
  AddProcessors(command, flags.threads);
  AddPrecision(command, flags.precision);
  AddOnnxVariant(command, flags.folder);
}

void AddStatusFlags(CLI::App& command, StatusFlags& flags) {
  command.add_option("model", flags.model, "A model to describe");
  AddRemote(command, flags.remote);
}

void AddInferFlags(CLI::App& command, InferFlags& flags) {
  command.add_option("model", flags.model, "The model's name")->required();
  AddInputs(command, flags.inputs);
  AddTexts(command, flags.texts);
  AddOutputDir(command, flags.output_dir);
  AddRemote(command, flags.remote);
}

void AddProfileFlags(CLI::App& command, ProfileFlags& flags) {
  command.add_option("model", flags.model, "The model's name")->required();
  command.add_option("--model-version", flags.version, "If not its newest")
      ->type_name("VERSION");
  AddNumber(command, "--seconds", flags.seconds, kMinSeconds, kMaxSeconds,
            "How long to watch it");
  command.add_flag("--json", flags.json, "Print JSON");
  AddRemote(command, flags.remote);
}

void AddChatFlags(CLI::App& command, ChatFlags& flags) {
  command.add_option("model", flags.model,
                     "The model's name, if the server has several");
  command.add_option("--system", flags.system, "The system message");
  AddNumber(command, "--temperature", flags.temperature, 0.0, 2.0,
            "0 always takes the likeliest token")
      ->default_str("");
  AddNumber(command, "--max-tokens", flags.max_tokens, 1, INT32_MAX,
            "The most in each reply");
  AddRemote(command, flags.remote);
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

void AddCheckFlags(CLI::App& command, CheckFlags& flags) {
  AddLocal(command, flags.local);
  command.get_option("--precision")
      ->required()
      ->default_str("")
      ->description("bf16, int8 or int4, to compare with f32");
  AddShapes(command, flags.shapes);
  AddNumber(command, "--seconds", flags.seconds, 0.0, kMaxSeconds,
            "How long to measure");
}

void AddBenchFlags(CLI::App& command, BenchFlags& flags) {
  // Both are far beyond what one process can send.
  constexpr int kMaxConcurrency = 100'000;
  constexpr double kMaxRate = 999'999;
  AddLocal(command, flags.local);
  command.get_option("file")->description(
      "A model's file or folder; with --server, the name of one that it "
      "serves");
  AddShapes(command, flags.shapes);
  AddNumber(command, "--seconds", flags.seconds, 0.0, kMaxSeconds,
            "How long to measure");
  command.add_flag("--json", flags.json, "Print JSON");
  CLI::Option* profile =
      command.add_flag("--profile", flags.profile, "Time each command");
  CLI::Option* trace = AddFile(command, "--trace", flags.trace,
                               "Save the last run's commands for Perfetto");

  command.option_defaults()->group("Load on a server");
  // It changes what the command does, so the environment may not set it.
  CLI::Option* server = AddRemote(command, flags.remote)->configurable(false);
  server->description(
      "Send requests to this server; an axis of --shape may then "
      "be a range, 4..65, or a list, 8,16,32");
  server->excludes(profile, trace);
  CLI::Option* concurrency =
      AddNumber(command, "--concurrency", flags.concurrency, 1, kMaxConcurrency,
                "Keep this many requests unanswered")
          ->needs(server);
  AddNumber(command, "--rate", flags.rate, 1 / kMaxSeconds, kMaxRate,
            "Or send this many a second, answered or not")
      ->default_str("")
      ->needs(server)
      ->excludes(concurrency);
  AddNumber(command, "--timeout", flags.timeout_seconds, kMinSeconds,
            kMaxSeconds, "Each request's deadline, in seconds")
      ->needs(server);
}

absl::Status Bench(const BenchFlags& flags) {
  return flags.remote.server.empty() ? BenchFile(flags) : BenchServer(flags);
}

// Triton reads its flags with getopt_long, which takes any unique prefix.
void CompletePrefixes(const CLI::App& command,
                      std::vector<std::string>& arguments) {
  for (std::string& argument : arguments) {
    if (!argument.starts_with("--") || argument.size() == 2) continue;
    const std::string prefix = argument.substr(2, argument.find('=') - 2);
    std::set<std::string> names;
    for (const CLI::Option* option : command.get_options()) {
      for (const std::string& name : option->get_lnames()) {
        if (name.starts_with(prefix)) names.insert(name);
      }
    }
    if (names.empty() || names.contains(prefix)) continue;
    if (names.size() > 1)
      throw CLI::ValidationError(
          "--" + prefix, "it may be --" + absl::StrJoin(names, " or --"));
    argument.replace(2, prefix.size(), *names.begin());
  }
}

int Main(int argc, char** argv) {
  // Debian's Abseil checks the order of every lock that gRPC takes.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);

  CLI::App app(
      "Serves Hugging Face, ONNX, MNN and TFLite models on CPUs over gRPC and "
      "HTTP.",
      kServerName);
  app.set_version_flag("--version", [] {
    return absl::StrCat(kServerName, " ", ServerVersion(), " (build ",
                        ServerBuild(), ", ", Runtime::InstructionSet(), ")");
  });
  app.require_subcommand(0, 1);
  app.failure_message(DescribeUsageError);

  Subcommands commands(app);
  commands.Add("serve", "Serve models", AddServeFlags, Serve);
  commands.Add("tritonserver", "Serve models, with Triton's flags and defaults",
               AddTritonFlags, ServeAsTriton);
  commands.Add("status", "Check a server, or describe one of its models",
               AddStatusFlags, ShowStatus);
  commands.Add("infer", "Send a server one request", AddInferFlags, Infer);
  commands.Add("chat", "Talk to a server's language model, a line at a time",
               AddChatFlags, Chat);
  commands.Add("profile", "Time each command of a server's model, as it serves",
               AddProfileFlags, ProfileServer);
  commands.Add("run", "Run a model file once, with no server", AddRunFlags,
               Run);
  commands.Add("explain", "Show a model's plan for given shapes",
               AddExplainFlags, Explain);
  commands.Add("check",
               "Compare a lower precision with f32, for error and speed",
               AddCheckFlags, Check);
  commands.Add("bench", "Time a model file, or put load on a server",
               AddBenchFlags, Bench);

  // CLI11 takes them last first. A link of that name stands for the subcommand.
  std::vector<std::string> arguments(std::reverse_iterator(argv + argc),
                                     std::reverse_iterator(argv + 1));
  if (std::filesystem::path(argv[0]).filename() == "tritonserver")
    arguments.emplace_back("tritonserver");
  try {
    if (!arguments.empty() && arguments.back() == "tritonserver")
      CompletePrefixes(*app.get_subcommand("tritonserver"), arguments);
    app.parse(std::move(arguments));
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? EXIT_SUCCESS : kUsageError;
  }
  if (app.get_subcommands().empty()) {
    std::cerr << app.help();
    return kUsageError;
  }
  if (!commands.result().ok()) {
    std::cerr << "error: " << commands.result().message()
              << (absl::IsUnauthenticated(commands.result()) ? " (--token-file)"
                                                             : "")
              << '\n';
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
