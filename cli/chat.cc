#include <unistd.h>

#include <iostream>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "cli/commands.h"
#include "engine/tensor/status.h"
#include "inlay/client.h"
#include "server/model/generation.h"

namespace inlay::cli {
namespace {

absl::StatusOr<std::string> OnlyModel(const Client& client) {
  INLAY_ASSIGN_OR_RETURN(std::vector<ModelState> models, client.ListModels());
  std::erase_if(models,
                [](const ModelState& one) { return one.state != "READY"; });
  if (!models.empty() && models.front().name == models.back().name)
    return models[0].name;
  return Invalid("name a model; `inlay status` lists the server's");
}

// Prints it as it comes. `messages` has a role and a content for each.
absl::StatusOr<std::string> Reply(const Client& client,
                                  const std::string& model,
                                  const std::vector<std::string>& messages,
                                  const StreamOptions& options) {
  INLAY_ASSIGN_OR_RETURN(
      const Tensor chat,
      Tensor::OfStrings(
          {std::ssize(messages) / 2, 2},
          std::vector<absl::string_view>(messages.begin(), messages.end())));
  std::string reply;
  const auto print = [&](const std::vector<NamedTensor>& outputs) {
    for (const absl::string_view text : outputs.at(0).tensor.strings()) {
      absl::StrAppend(&reply, text);
      // A model's text must not command the terminal.
      for (const char c : text) {
        if (!absl::ascii_iscntrl(c) || c == '\n' || c == '\t') std::cout << c;
      }
    }
    std::cout.flush();
  };
  INLAY_RETURN_IF_ERROR(
      client.InferStream(model, {{kMessagesInput, chat}}, print, options));
  std::cout << '\n' << std::flush;
  return reply;
}

}  // namespace

absl::Status Chat(const ChatFlags& flags) {
  INLAY_ASSIGN_OR_RETURN(const Client client, MakeClient(flags.remote));
  INLAY_ASSIGN_OR_RETURN(const std::string model,
                         flags.model.empty() ? OnlyModel(client) : flags.model);
  INLAY_ASSIGN_OR_RETURN(const ModelInfo info, client.DescribeModel(model));
  if (std::ranges::count(info.inputs, kMessagesInput, &TensorSpec::name) == 0)
    return Invalid("the model ", model, " does not generate text");
  StreamOptions options{.outputs = {kGeneratedNames[kGeneratedText]}};
  options.parameters["max_tokens"] = int64_t{flags.max_tokens};
  if (flags.temperature >= 0)
    options.parameters["temperature"] = flags.temperature;
  std::vector<std::string> messages;
  if (!flags.system.empty()) messages = {"system", flags.system};
  const bool is_typed = isatty(STDIN_FILENO) != 0;
  for (std::string line;;) {
    if (is_typed) std::cerr << "> ";
    if (!std::getline(std::cin, line)) return absl::OkStatus();
    absl::StripAsciiWhitespace(&line);
    if (line.empty()) continue;
    messages.insert(messages.end(), {"user", line});
    INLAY_ASSIGN_OR_RETURN(const std::string reply,
                           Reply(client, model, messages, options));
    messages.insert(messages.end(), {"assistant", reply});
  }
}

}  // namespace inlay::cli
