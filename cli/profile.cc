#include <chrono>
#include <iostream>
#include <vector>

#include "absl/strings/str_format.h"
#include "cli/commands.h"
#include "cli/json.h"
#include "cli/measurement.h"
#include "cli/text.h"
#include "client/connection.h"
#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"

namespace inlay::cli {
namespace {

LiveProfile DecodeProfile(const inference::ModelProfileResponse::Model& model) {
  ProfileTotals totals{.runs = model.runs()};
  for (const auto& command : model.commands()) {
    totals.commands.push_back(
        {.segment = command.segment(),
         .index = command.index(),
         .command = {.kind = command.kind(),
                     .node = command.node(),
                     .detail = command.detail(),
                     .reason = command.reason(),
                     .flops = command.largest_flops(),
                     .bytes_copied = command.largest_bytes_copied()},
         .time = std::chrono::nanoseconds(command.ns()),
         .flops = command.flops()});
  }
  return {.model = model.name(),
          .version = model.version(),
          .runs = model.runs(),
          .profile = SummarizeProfile(totals)};
}

}  // namespace

absl::Status ProfileServer(const ProfileFlags& flags) {
  constexpr std::chrono::seconds kTimeToAnswer{10};
  INLAY_ASSIGN_OR_RETURN(const ClientOptions options,
                         ClientOptionsOf(flags.remote));
  inference::ModelProfileRequest request;
  request.set_name(flags.model);
  request.set_version(flags.version);
  request.set_seconds(flags.seconds);
  const auto timeout = std::chrono::ceil<std::chrono::milliseconds>(
      std::chrono::duration<double>(flags.seconds) + kTimeToAnswer);
  INLAY_ASSIGN_OR_RETURN(
      const inference::ModelProfileResponse response,
      Connection(flags.remote.server, options)
          .Call(&Connection::Stub::ModelProfile, request, timeout));
  if (response.seconds() < flags.seconds)
    PrintNote(
        "it ended early, as the model was replaced or the server stopped");
  std::vector<LiveProfile> profiles;
  for (const auto& model : response.models()) {
    if (!model.commands().empty()) profiles.push_back(DecodeProfile(model));
  }
  if (profiles.empty()) {
    return absl::FailedPreconditionError(absl::StrCat(
        "model ", Quote(flags.model), " ran no command in those ",
        flags.seconds, " seconds; profile it while it has requests"));
  }
  if (flags.json) {
    std::cout << LiveProfilesJson(profiles);
    return absl::OkStatus();
  }
  for (const LiveProfile& live : profiles) {
    std::cout << absl::StrFormat(
                     "%s%s, version %s: the mean of %d runs in %.3g seconds\n",
                     &live == profiles.data() ? "" : "\n", live.model,
                     live.version, live.runs, response.seconds())
              << FormatProfile(live.profile);
  }
  return absl::OkStatus();
}

}  // namespace inlay::cli
