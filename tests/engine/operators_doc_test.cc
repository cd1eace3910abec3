// Keeps the table in docs/operators.md equal to the registry.
#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>
#include <sstream>
#include <string>

#include "engine/formats/mnn/call.h"
#include "engine/formats/tflite/call.h"
#include "engine/ops/registry.h"

namespace inlay {
namespace {

constexpr std::string_view kHead = "| Family | Operators |\n| --- | --- |\n";

std::string Rows() {
  std::string rows;
  for (const auto& [title, ops] : OpFamilies()) {
    std::string names;
    for (const OpDef& def : ops()) {
      if (std::string_view(def.name).starts_with("inlay.")) continue;
      absl::StrAppend(&names, " `", def.name, "`");
    }
    if (!names.empty())
      absl::StrAppend(&rows, "| ", title, " |", names, " |\n");
  }
  const std::pair<const char*, absl::Span<const tflite::Translation>>
      families[] = {
          {"arithmetic", tflite::ArithmeticTranslations()},
          {"indexing", tflite::IndexingTranslations()},
          {"layers", tflite::LayerTranslations()},
          {"movement", tflite::MovementTranslations()},
          {"signals", tflite::SignalTranslations()},
          {"state", tflite::StateTranslations()},
          {"detection", tflite::DetectionTranslations()},
          {"operators from MediaPipe", tflite::MediaPipeTranslations()}};
  for (const auto& [title, translations] : families) {
    absl::StrAppend(&rows, "| TFLite's ", title, " |");
    for (const auto& [name, write] : translations)
      absl::StrAppend(&rows, " `", name, "`");
    rows += " |\n";
  }
  rows +=
      "| TFLite's control flow | `CALL_ONCE` `IF` `STABLEHLO_COMPOSITE` "
      "`WHILE` |\n| MNN |";
  for (const auto family :
       {mnn::ArithmeticTranslations(), mnn::ControlTranslations(),
        mnn::LayerTranslations(), mnn::MovementTranslations()}) {
    for (const auto& [kind, write] : family)
      absl::StrAppend(&rows, " `", EnumNameKind(kind), "`");
  }
  return rows + " |\n";
}

TEST(Docs, ListTheRegistrysOperators) {
  std::stringstream file;
  file << std::ifstream(INLAY_OPERATORS_DOC).rdbuf();
  std::string text = file.str();
  ASSERT_NE(text.find(kHead), std::string::npos);
  const size_t start = text.find(kHead) + kHead.size();
  const size_t length = text.find("\n\n", start - 1) + 1 - start;
  EXPECT_EQ(text.substr(start, length), Rows())
      << "run this test with INLAY_REWRITE_DOCS=1 to rewrite the table";
  if (std::getenv("INLAY_REWRITE_DOCS") != nullptr) {
    std::ofstream(INLAY_OPERATORS_DOC) << text.replace(start, length, Rows());
  }
}

}  // namespace

}  // namespace inlay
