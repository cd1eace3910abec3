#include <chrono>
#include <iostream>

#include "absl/strings/str_join.h"
#include "cli/commands.h"
#include "cli/text.h"
#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"
#include "inlay/client.h"

namespace inlay::cli {
namespace {

// These calls do no work, so a slower answer means that the server is stuck.
constexpr CallOptions kQuick{.timeout = std::chrono::seconds(5)};

const char* Readiness(bool ready) { return ready ? "ready" : "not ready"; }

absl::Status ShowModel(const Client& client, const std::string& name) {
  INLAY_ASSIGN_OR_RETURN(const bool ready,
                         client.IsModelReady(name, {kQuick.timeout}));
  INLAY_ASSIGN_OR_RETURN(const ModelInfo model,
                         client.DescribeModel(name, {kQuick.timeout}));
  std::cout << model.name << ", version " << absl::StrJoin(model.versions, ", ")
            << ": " << Readiness(ready) << '\n';
  Table table("llll");
  for (const TensorSpec& spec : model.inputs) {
    table.Add({"input", spec.name, TypeName(spec.type), DimsString(spec)});
  }
  for (const TensorSpec& spec : model.outputs) {
    table.Add({"output", spec.name, TypeName(spec.type), DimsString(spec)});
  }
  std::cout << table.ToString();
  for (const TensorSpec& spec : model.outputs) {
    constexpr size_t kMostShown = 20;
    if (spec.labels.empty()) continue;
    std::cout << "The columns of " << Quote(spec.name) << " are";
    for (const std::string& label :
         absl::MakeSpan(spec.labels).subspan(0, kMostShown))
      std::cout << ' ' << Quote(label);
    std::cout << (spec.labels.size() > kMostShown ? " ...\n" : "\n");
  }
  if (ready) return absl::OkStatus();
  return absl::UnavailableError(
      absl::StrCat("model ", Quote(name), " is not ready"));
}

absl::Status ShowIndex(const Client& client) {
  const auto models = client.ListModels(kQuick);
  // The index is an extension, which other servers may lack.
  if (absl::IsUnimplemented(models.status())) return absl::OkStatus();
  INLAY_RETURN_IF_ERROR(models.status());
  Table table("lrll");
  for (const auto& [name, version, state, reason] : *models) {
    table.Add({name, version, state, reason});
  }
  std::cout << table.ToString();
  return absl::OkStatus();
}

}  // namespace

absl::Status ShowStatus(const StatusFlags& flags) {
  INLAY_ASSIGN_OR_RETURN(const Client client, MakeClient(flags.remote));
  INLAY_ASSIGN_OR_RETURN(const bool ready, client.IsServerReady(kQuick));
  const absl::StatusOr<ServerInfo> server = client.DescribeServer(kQuick);
  // A health check needs no token.
  if (absl::IsUnauthenticated(server.status()) && flags.model.empty() &&
      flags.remote.token_file.empty()) {
    std::cout << flags.remote.server << ": " << Readiness(ready) << '\n';
    PrintNote("the server tells more only to a client with --token-file");
  } else {
    INLAY_RETURN_IF_ERROR(server.status());
    std::cout << server->name << ' ' << server->version << " at "
              << flags.remote.server << ": " << Readiness(ready) << '\n';
    if (!flags.model.empty()) return ShowModel(client, flags.model);
    INLAY_RETURN_IF_ERROR(ShowIndex(client));
  }
  if (ready) return absl::OkStatus();
  return absl::UnavailableError("the server is not ready");
}

}  // namespace inlay::cli
