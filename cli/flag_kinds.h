// The kinds of flag that several subcommands have.
#ifndef CLI_FLAG_KINDS_H_
#define CLI_FLAG_KINDS_H_

#include <CLI/CLI.hpp>
#include <cstdint>
#include <map>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "server/base/environment.h"
#include "server/base/runtime.h"

namespace inlay::cli {

// The longest time that a flag may give, which catches a slip of units.
inline constexpr double kMaxSeconds = 3600;
inline constexpr double kMaxServerSeconds = 7 * 24 * 3600;
inline constexpr double kMinSeconds = 0.001;

// Lets INLAY_GRPC_PORT stand for --grpc-port, and so on.
inline void AddEnvironment(CLI::Option& option) {
  const std::string name =
      "INLAY_" + absl::AsciiStrToUpper(absl::StrReplaceAll(
                     option.get_single_name(), {{"-", "_"}}));
  // Kubernetes sets that one to a URL, if there is a service "inlay-grpc".
  if (!Environment(name).starts_with("tcp://")) option.envname(name);
}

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
inline CLI::Option* AddFile(CLI::App& command, const char* name,
                            std::string& path, const char* help) {
  return command.add_option(name, path, help)
      ->check([](const std::string& text) {
        return text.empty() ? "the path is empty" : "";
      })
      ->type_name("FILE");
}

inline void AddPrecision(CLI::App& command, Precision& precision) {
  AddChoice(command, "--precision", precision,
            {{"f32", Precision::kFloat32},
             {"bf16", Precision::kBFloat16},
             {"int8", Precision::kInt8},
             {"int4", Precision::kInt4}},
            "Rounds a float model's products for speed; `inlay check` shows "
            "the cost");
}

inline void AddOnnxVariant(CLI::App& command, FolderOptions& folder) {
  command
      .add_option("--onnx-variant", folder.onnx_variant,
                  "Of a Hugging Face folder, use the export model_NAME.onnx")
      ->type_name("NAME");
}

inline void AddProcessors(CLI::App& command, int& threads) {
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

}  // namespace inlay::cli

#endif  // CLI_FLAG_KINDS_H_
