// `inlay serve`, under Triton's flags and defaults.
#include "absl/strings/str_split.h"
#include "cli/commands.h"
#include "engine/tensor/status.h"

namespace inlay::cli {

std::vector<std::string> TritonFlags::Skipped() {
  return absl::StrSplit(
      "allow-cpu-metrics allow-gpu-metrics backend-config backend-directory "
      "buffer-manager-thread-count cache-config cache-directory "
      "cuda-memory-pool-byte-size cuda-virtual-address-size enable-peer-access "
      "grpc-header-forward-pattern "
      "grpc-infer-allocation-pool-size grpc-infer-response-compression-level "
      "grpc-infer-thread-count "
      "grpc-max-connection-age-grace grpc-max-response-pool-size host-policy "
      "http-header-forward-pattern http-max-input-size http-thread-count id "
      "log-file metrics-config "
      "metrics-interval-ms min-supported-compute-capability "
      "model-load-gpu-limit model-load-retry-count model-load-thread-count "
      "pinned-memory-pool-byte-size rate-limit rate-limit-resource "
      "repoagent-directory response-cache-byte-size strict-model-config "
      "trace-file trace-log-frequency",
      ' ');
}

std::vector<std::string> TritonFlags::OnlyOff() {
  return {"allow-sagemaker", "allow-vertex-ai", "model-namespacing",
          "reuse-grpc-port", "reuse-http-port"};
}

TritonFlags::TritonFlags() {
  ServerOptions& options = serve.server;
  options.host = "0.0.0.0";
  options.policies = kTritonPolicies;
  options.loads_before_listening = true;
  options.exit_timeout_seconds = 30;
  options.models.poll_seconds = 15;
  options.models.exit_on_error = true;
  options.models.strict_readiness = true;
}

absl::Status ServeAsTriton(const TritonFlags& flags) {
  ServeFlags serve = flags.serve;
  ServerOptions& options = serve.server;
  if (options.metrics.host.empty()) options.metrics.host = options.http.host;
  if (flags.use_tls || flags.use_mutual_tls) {
    if (flags.tls.certificate.empty() || flags.tls.key.empty())
      return Invalid("TLS needs both --grpc-server-cert and --grpc-server-key");
    options.tls.certificate = flags.tls.certificate;
    options.tls.key = flags.tls.key;
  }
  if (flags.use_mutual_tls) {
    if (flags.tls.authorities.empty())
      return Invalid("--grpc-use-ssl-mutual needs --grpc-root-cert");
    options.tls.authorities = flags.tls.authorities;
  }
  return Serve(serve);
}

}  // namespace inlay::cli
