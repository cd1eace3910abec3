// The flags of every subcommand. They are all here because CLI11 is slow to
// compile.
#include <CLI/CLI.hpp>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/synchronization/mutex.h"
#include "cli/commands.h"
#include "server/base/version.h"

namespace inlay::cli {
namespace {

constexpr int kUsageError = 2;

// The longest time that a flag may give, which catches a slip of units.
constexpr double kMaxSeconds = 3600;
constexpr double kMaxServerSeconds = 7 * 24 * 3600;
constexpr double kMinSeconds = 0.001;

// Empty if it is not set.
std::string Environment(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value != nullptr ? value : "";
}

// Lets INLAY_GRPC_PORT stand for --grpc-port, and so on.
void AddEnvironment(CLI::Option& option) {
  const std::string name =
      "INLAY_" + absl::AsciiStrToUpper(absl::StrReplaceAll(
                     option.get_single_name(), {{"-", "_"}}));
  // Kubernetes sets that one to a URL, if there is a service "inlay-grpc".
  if (!Environment(name).starts_with("tcp://")) option.envname(name);
}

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

template <typename T>
CLI::Option* AddNumber(CLI::App& command, const char* name, T& value, T least,
                       T most, const char* help) {
  // Unlike CLI::Range, this refuses NaN.
  const auto check = [=](const std::string& text) {
    T number{};
    const bool valid = CLI::detail::lexical_cast(text, number) &&
                       number >= least && number <= most;
    return valid ? ""
                 : absl::StrCat("expected a number from ", least, " to ", most,
                                ", got ", text);
  };
  return command.add_option(name, value, help)
      ->check(check)
      ->capture_default_str();
}

// `bytes` is an integer, or an optional one.
template <typename Bytes>
CLI::Option* AddSize(CLI::App& command, const char* name, Bytes& bytes,
                     const char* help) {
  return command
      .add_option_function<uint64_t>(
          name, [&bytes](uint64_t size) { bytes = static_cast<int64_t>(size); },
          help)
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description(""))
      ->transform([](const std::string& text) {  // It runs first.
        if (absl::StrContains(text, '.'))
          throw CLI::ValidationError(
              "expected a whole number and a unit, such as 1500MB, got " +
              text);
        return text;
      })
      ->check(CLI::Range(uint64_t{0}, uint64_t{INT64_MAX}).description(""))
      ->type_name("SIZE");
}

template <typename T>
void AddChoice(CLI::App& command, const char* name, T& value,
               const std::map<std::string, T>& choices, const char* help) {
  CLI::Option& option = *command.add_option_function<std::string>(
      name,
      [&value, choices](const std::string& word) { value = choices.at(word); },
      help);
  option.transform(CLI::IsMember(choices, CLI::ignore_case))->type_name("");
  for (const auto& [word, choice] : choices) {
    if (choice == value) option.default_str(word);
  }
}

// An empty path, as from an unset shell variable, must not turn a guard off.
CLI::Option* AddFile(CLI::App& command, const char* name, std::string& path,
                     const char* help) {
  return command.add_option(name, path, help)
      ->check([](const std::string& text) {
        return text.empty() ? "the path is empty" : "";
      })
      ->type_name("FILE");
}

void AddPrecision(CLI::App& command, Precision& precision) {
  AddChoice(command, "--precision", precision,
            {{"f32", Precision::kFloat32},
             {"bf16", Precision::kBFloat16},
             {"int8", Precision::kInt8},
             {"int4", Precision::kInt4}},
            "Rounds a float model's products for speed; `inlay check` shows "
            "the cost");
}

void AddOnnxVariant(CLI::App& command, FolderOptions& folder) {
  command
      .add_option("--onnx-variant", folder.onnx_variant,
                  "Of a Hugging Face folder, use the export model_NAME.onnx")
      ->type_name("NAME");
}

void AddProcessors(CLI::App& command, int& threads) {
  constexpr int kMaxThreads = 1024;  // Catches a slip before it starts them.
  AddNumber(command, "--threads", threads, 0, kMaxThreads,
            "Threads that compute; 0 is one per CPU that the process may use");
  const auto limit = [](const std::string& name) {
    const absl::Status status = Runtime::LimitInstructionSet(name);
    if (!status.ok())
      throw CLI::ValidationError("--instruction-set",
                                 std::string(status.message()));
  };
  command
      .add_option_function<std::string>(
          "--instruction-set", limit,
          "The best that the kernels may use, such as AVX2")
      ->type_name("NAME");
}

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
                  "An ONNX, MNN or TFLite file, a Hugging Face folder, or "
                  "hf://OWNER/NAME")
      ->required();
  AddInputs(command, flags.inputs);
  AddProcessors(command, flags.threads);
  AddPrecision(command, flags.precision);
  AddOnnxVariant(command, flags.folder);
}

void AddModelFlags(CLI::App& command, ModelOptions& models) {
  command.option_defaults()->group("Models");
  const auto add_paths = [&models, given = std::make_shared<bool>()](
                             const std::vector<std::string>& paths) {
    if (!std::exchange(*given, true)) models.paths.clear();
    for (const std::string& path : paths) {
      if (std::ranges::count(models.paths, path) == 0)
        models.paths.push_back(path);
    }
  };
  CLI::Option* repositories =
      command
          .add_option_function<std::vector<std::string>>(
              "--model-repository,--model-store", add_paths,
              "A further folder of models")
          ->take_all()
          ->allow_extra_args(false)
          ->type_name("DIR");
  CLI::Option* path =
      command
          .add_option_function<std::string>(
              "path",
              [add_paths](const std::string& text) { add_paths({text}); },
              "A model's file or folder, a folder of models, or "
              "hf://OWNER/NAME")
          ->default_str(".");
  AddEnvironment(*path);
  command
      .add_option("--model-name", models.name,
                  "The name of the one model that the path holds")
      ->type_name("NAME")
      ->excludes(repositories);
  AddPrecision(command, models.settings.precision);
  std::map<std::string, std::optional<Pooling>> poolings(
      std::begin(kPoolingNames), std::end(kPoolingNames));
  AddChoice(command, "--pooling", models.settings.folder.pooling, poolings,
            "How a text's tokens become one embedding, in place of what its "
            "model's folder says");
  AddOnnxVariant(command, models.settings.folder);
  AddNumber(command, "--versions", models.versions, 0, INT32_MAX,
            "How many of each model's newest versions to serve; 0 for all");
  AddChoice(command, "--model-control-mode", models.control,
            {{"none", ModelControl::kNone},
             {"poll", ModelControl::kPoll},
             {"explicit", ModelControl::kExplicit}},
            "Load once, follow the folder, or obey load and unload calls");
  AddNumber(command, "--repository-poll-secs", models.poll_seconds, 0.0,
            kMaxServerSeconds,
            "How often the poll mode looks at the folder; 0 for never");
  command
      .add_option("--model-config-name", models.settings.config_name,
                  "Use a model's configs/NAME.pbtxt, if it has one")
      ->check([](const std::string& name) {
        return name.empty() || absl::StrContains(name, '/')
                   ? "expected a file's name, with no slash"
                   : "";
      })
      ->type_name("NAME");
  command
      .add_option("--load-model", models.load,
                  "What the explicit mode loads at the start; * for all")
      ->take_all()
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("NAME");
  command.add_option_function<bool>(
      "--exit-on-error", [&models](bool on) { models.exit_on_error = on; },
      "Whether one model that fails stops the start; by default only all do");
  command.add_option(
      "--strict-readiness", models.strict_readiness,
      "Whether a model that has failed makes the server not ready");
}

void AddListener(CLI::App& command, const std::string& name,
                 const std::string& what, Listener& listener) {
  constexpr int kMaxPort = 65535;
  AddNumber(command, ("--" + name + "-port").c_str(), listener.port, 0,
            kMaxPort,
            ("The port for " + what + "; 0 picks a free one").c_str());
  command.add_option("--" + name + "-address", listener.host,
                     "Its address, if not --host");
  command.add_option("--allow-" + name, listener.on, "false turns it off");
}

void AddNetworkFlags(CLI::App& command, ServerOptions& options) {
  command.option_defaults()->group("Network");
  command
      .add_option("--host", options.host,
                  "The IPv4 address to listen on; 0.0.0.0 for all")
      ->capture_default_str();
  AddListener(command, "http", "HTTP", options.http);
  AddListener(command, "grpc", "gRPC", options.grpc);
  AddListener(command, "metrics", "/metrics", options.metrics);
  AddFile(command, "--tls-cert", options.tls.certificate,
          "Serve gRPC and HTTP over TLS, with this certificate chain");
  AddFile(command, "--tls-key", options.tls.key, "Its private key");
  AddFile(command, "--tls-client-ca", options.tls.authorities,
          "Require client certificates from these authorities");
  AddFile(command, "--token-file", options.token_file,
          "Require this bearer token, except of health checks");
  command.add_option("--allow-client-shm",
                     options.requests.allows_shared_memory,
                     "Whether clients may pass tensors through shared memory");
  ConnectionTimes& times = options.grpc_times;
  AddNumber(command, "--grpc-max-connection-age", times.age, 0, INT32_MAX,
            "Milliseconds after which a client is asked to connect anew");
  AddNumber(command, "--grpc-keepalive-time", times.keepalive, 1, INT32_MAX,
            "Milliseconds of silence after which a client is pinged");
  AddNumber(command, "--grpc-keepalive-timeout", times.keepalive_timeout, 1,
            INT32_MAX, "Milliseconds that it then has to answer");
  command.add_option("--grpc-keepalive-permit-without-calls",
                     times.pings_without_calls,
                     "Whether to ping a client that has no call open");
}

void AddCapacityFlags(CLI::App& command, RuntimeOptions& runtime,
                      RequestOptions& requests) {
  command.option_defaults()->group("Capacity");
  AddProcessors(command, runtime.threads);
  AddChoice(command, "--batching", runtime.batching,
            {{"on", true}, {"off", false}},
            "Whether waiting requests may run together");
  AddSize(command, "--memory-limit", runtime.memory_limit,
          "Bounds weights and working memory; by default 3/4 of the memory");
  AddSize(
      command, "--cache-size", runtime.cache_bytes,
      "Bounds the cached plans; by default 1/16 of the memory, up to 256MiB");
  command
      .add_option("--cache-dir", runtime.cache_dir,
                  "Keeps compiled models here, for a quick restart")
      ->type_name("DIR");
  AddSize(command, "--cache-dir-size", runtime.cache_dir_bytes,
          "Bounds that folder")
      ->default_str(absl::StrCat(runtime.cache_dir_bytes >> 30, "GiB"));
  AddSize(
      command, "--queue-size", requests.queue_bytes,
      "Bounds the requests held; by default 1/16 of the memory, up to 512MiB");
  AddNumber<int64_t>(command, "--queue-requests", requests.queue_requests, 1,
                     INT32_MAX, "The most unanswered requests for one model");
  AddSize(command, "--max-message-size", requests.max_message_bytes,
          "The largest request; by default 1/32 of the memory, up to 1GiB");
  AddNumber<int64_t>(command, "--max-sequences", requests.max_sequences, 1,
                     INT32_MAX, "The most sequences in progress");
  AddSize(command, "--state-size", requests.state_bytes,
          "Bounds their state; by default 1/16 of the memory");
}

void AddServerFlags(CLI::App& command, ServeFlags& flags,
                    const std::map<std::string, LogFormat>& log_formats) {
  AddChoice(command, "--log-format", flags.log_format, log_formats,
            "The form of the log, on standard error");
  command.add_flag_function(
      "--triton-compat",
      [&flags](int64_t count) {
        flags.server.policies = count > 0 ? kTritonPolicies : Policies();
      },
      "Answer as Triton does, where that differs, and add its counters");
  AddNumber(command, "--exit-timeout-secs", flags.server.exit_timeout_seconds,
            0.0, kMaxServerSeconds,
            "How long requests in progress have after SIGTERM");
  AddModelFlags(command, flags.server.models);
  AddNetworkFlags(command, flags.server);
  AddCapacityFlags(command, flags.server.runtime, flags.server.requests);
}

void AddServeFlags(CLI::App& command, ServeFlags& flags) {
  AddServerFlags(command, flags,
                 {{"text", LogFormat::kText}, {"json", LogFormat::kJson}});
}

void AddTritonFlags(CLI::App& command, TritonFlags& flags) {
  command.option_defaults()->take_last();
  AddServerFlags(command, flags.serve,
                 {{"default", LogFormat::kText},
                  {"ISO8601", LogFormat::kText},
                  {"text", LogFormat::kText},
                  {"json", LogFormat::kJson}});
  command.option_defaults()
      ->group("Triton's TLS, which here covers HTTP too")
      ->configurable(false);
  command.add_option("--grpc-use-ssl", flags.use_tls,
                     "Whether to use the next two");
  AddFile(command, "--grpc-server-cert", flags.tls.certificate,
          "As --tls-cert");
  AddFile(command, "--grpc-server-key", flags.tls.key, "As --tls-key");
  command.add_option("--grpc-use-ssl-mutual", flags.use_mutual_tls,
                     "Whether to use those and the next");
  AddFile(command, "--grpc-root-cert", flags.tls.authorities,
          "As --tls-client-ca");

  command.option_defaults()->group("");
  const auto skip = [&flags](const std::string& flag) {
    return
        [&flags, flag](const auto&...) { flags.serve.skipped.push_back(flag); };
  };
  command.add_flag_callback("--disable-auto-complete-config",
                            skip("--disable-auto-complete-config"));
  for (const std::string& name : TritonFlags::Skipped())
    command.add_option_function<std::string>("--" + name, skip("--" + name));
  // These let clients ping more often, and here they may as often as they like.
  for (const char* name :
       {"--grpc-http2-max-ping-strikes", "--grpc-http2-max-pings-without-data",
        "--grpc-http2-min-recv-ping-interval-without-data"})
    command.add_option_function<int>(name, [](int) {});
  for (const std::string& name : TritonFlags::OnlyOff()) {
    command.add_option_function<bool>("--" + name, [name](bool on) {
      if (on) throw CLI::ValidationError("--" + name, "it is not supported");
    });
  }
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
