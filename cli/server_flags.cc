#include "cli/server_flags.h"

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "cli/flag_kinds.h"
#include "server/tracing/environment.h"

namespace inlay::cli {
namespace {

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
              "--model-repository,--model-store", add_paths, "A further path")
          ->take_all()
          ->allow_extra_args(false)
          ->type_name("DIR");
  CLI::Option* path = command
                          .add_option_function<std::vector<std::string>>(
                              "path", add_paths,
                              "Each a model's file or folder, a folder of "
                              "models, or hf://OWNER/NAME")
                          ->take_all()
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
      .add_option(
          "--host", options.host,
          "The address to listen on; 0.0.0.0 for all of IPv4, and :: for all")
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

void AddLogFlags(CLI::App& command, ServeFlags& flags,
                 const std::map<std::string, LogFormat>& formats) {
  command.option_defaults()->group("Logs and traces");
  AddChoice(command, "--log-format", flags.log_format, formats,
            "The form of the log, on standard error");
  AddChoice(command, "--log-level", flags.log_level,
            {{"info", LogLevel::kInfo},
             {"warning", LogLevel::kWarning},
             {"error", LogLevel::kError}},
            "The least serious lines that are logged");
  command.add_flag("--log-requests", flags.log_filter.requests,
                   "Log a line for each inference request");
  AddNumber(command, "--log-slow-ms", flags.server.slow_request_ms, 0.0,
            kMaxServerSeconds * 1000,
            "Warn of a request that takes this long; 0 for never");
  command
      .add_option("--otlp-endpoint", flags.otlp_endpoint,
                  "Send OpenTelemetry traces to this collector, over HTTP")
      ->check([](const std::string& url) {
        return IsHttpUrl(url) ? ""
                              : "expected a URL such as http://localhost:4318";
      })
      ->type_name("URL");
  command
      .add_option_function<int32_t>(
          "--trace-rate", [&flags](int32_t rate) { flags.trace_rate = rate; },
          "Trace one in this many of the requests that have no traceparent; 0 "
          "for none")
      ->check(CLI::Range(0, INT32_MAX).description(""))
      ->default_str("1");
}

void AddTritonLogFlags(CLI::App& command, ServeFlags& flags) {
  command.option_defaults()
      ->group("Triton's logs and traces")
      ->configurable(false);
  LogFilter& filter = flags.log_filter;
  command.add_option("--log-info", filter.info, "false turns these lines off");
  command.add_option("--log-warning", filter.warning, "Likewise");
  command.add_option("--log-error", filter.error, "Likewise");
  command.add_option_function<int>(
      "--log-verbose", [&filter](int level) { filter.requests |= level > 0; },
      "Above 0, as --log-requests");
  for (const auto& [name, prefix] :
       {std::pair("--trace-config", ""), std::pair("--trace-level", "level="),
        std::pair("--trace-count", "count=")}) {
    command
        .add_option_function<std::vector<std::string>>(
            name,
            [&flags, before = std::string(prefix)](
                const std::vector<std::string>& values) {
              for (const std::string& value : values)
                flags.trace_config.push_back(before + value);
            },
            "As in Triton's mode opentelemetry")
        ->take_all()
        ->allow_extra_args(false);
  }
}

void AddServerFlags(CLI::App& command, ServeFlags& flags,
                    const std::map<std::string, LogFormat>& log_formats) {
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
  AddLogFlags(command, flags, log_formats);
}

}  // namespace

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
  AddTritonLogFlags(command, flags.serve);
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

}  // namespace inlay::cli
