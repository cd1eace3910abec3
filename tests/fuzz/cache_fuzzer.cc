// The input is damage to one file of a compile cache: a byte that chooses the
// file and the kind of damage, two for an offset, and what is written there.
// The model must still load, and give the same answer.
#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <map>
#include <string>
#include <vector>

#include "engine/session.h"
#include "engine/store/folder.h"
#include "engine/store/hash.h"
#include "tests/fuzz/fuzzing.h"

namespace inlay {
namespace {

namespace fs = std::filesystem;

constexpr char kFolder[] = "cache";

std::vector<float> Answer(bool must_be_cached = false) {
  static Runtime runtime(
      {.threads = 1, .memory_limit = 16 << 20, .cache_dir = kFolder});
  const auto session = Session::Load(INLAY_DEMO_MODEL, runtime);
  Require(session.status());
  Require(!must_be_cached || (*session)->precompiled(), "the cache is unused");
  const auto outputs = (*session)->Run(
      {{"image", Tensor::Of<float>({1, 1, 8, 8}, std::vector<float>(64, 3))}});
  Require(outputs.status());
  const absl::Span<const float> values = outputs->front().values<float>();
  return {values.begin(), values.end()};
}

std::map<fs::path, std::string> ReadFolder() {
  std::map<fs::path, std::string> files;
  for (const fs::path& path : fs::directory_iterator(kFolder)) {
    std::ifstream file(path, std::ios::binary);
    files[path].assign(std::istreambuf_iterator<char>(file), {});
  }
  return files;
}

}  // namespace

void Fuzz(absl::string_view input) {
  static const std::vector<float> kExpected = [] {
    fs::remove_all(kFolder);  // Another build's entries would never be read.
    Answer();
    return Answer(/*must_be_cached=*/true);
  }();
  static const std::map<fs::path, std::string> kFiles = ReadFolder();
  if (input.size() < 3) return;
  const auto byte = [&](int i) { return static_cast<uint8_t>(input[i]); };
  const bool cuts = (byte(0) & 0x80) != 0;
  const bool seals = (byte(0) & 0x40) != 0;

  fs::remove_all(kFolder);
  fs::create_directory(kFolder);
  for (const auto& [path, bytes] : kFiles) Replace(path, bytes);
  auto [path, bytes] = *std::next(kFiles.begin(), byte(0) % std::ssize(kFiles));
  const absl::string_view damage = input.substr(3);
  bytes.replace((byte(1) | byte(2) << 8) % bytes.size(),
                cuts ? bytes.npos : damage.size(), damage.data(),
                damage.size());
  // With a right hash, the damage reaches the parsers. Only a model's own entry
  // is trusted then.
  if (seals && path.extension() != ".model" && bytes.size() >= kHashLength) {
    bytes.resize(bytes.size() - kHashLength);
    Require(Folder(kFolder, INT64_MAX).Write(path.filename(), {bytes}));
  } else {
    Replace(path, bytes);
  }
  Require(Answer() == kExpected, "the answer has changed");
}

}  // namespace inlay
