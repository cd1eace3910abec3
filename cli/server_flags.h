// The flags of the two subcommands that serve.
#ifndef CLI_SERVER_FLAGS_H_
#define CLI_SERVER_FLAGS_H_

#include <CLI/CLI.hpp>

#include "cli/commands.h"

namespace inlay::cli {

void AddServeFlags(CLI::App& command, ServeFlags& flags);
void AddTritonFlags(CLI::App& command, TritonFlags& flags);

}  // namespace inlay::cli

#endif  // CLI_SERVER_FLAGS_H_
