// usage: tokenizer_bench TOKENIZER.json TEXTS.json
//
// Prints the seconds that one thread takes to tokenise a JSON list of texts.
#include <filesystem>
#include <iostream>
#include <string>
#include <vector>

#include "bench/timer.h"
#include "engine/formats/hugging_face/folder_files.h"
#include "engine/text/tokenizer.h"

int main(int argc, char** argv) {
  constexpr int kPasses = 20;
  if (argc != 3) return 2;
  inlay::FileStamps unused;
  const auto read = [&](const std::filesystem::path& path) {
    return inlay::FolderFiles(path.parent_path(), unused)
        .ReadJson(path.filename())
        .value();
  };
  const auto tokenizer = inlay::text::Tokenizer::FromJson(
                             read(argv[1]).root(), inlay::JsonDocument().root())
                             .value();
  const inlay::JsonDocument list = read(argv[2]);
  const std::vector<inlay::JsonValue> texts = list.root().Items();
  const auto encode_all = [&] {
    for (const inlay::JsonValue& text : texts)
      (void)tokenizer.Encode(text.String(), {}, {}).value();
  };
  std::cout << inlay::bench::Seconds(encode_all, kPasses) << '\n';
}
