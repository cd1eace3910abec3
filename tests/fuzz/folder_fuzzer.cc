// The input is a Hugging Face folder: each file is kFileMark, its name, a line
// break and its content. The model is run for two sets of shapes, and if it
// generates, also for a prompt and one more token.
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_split.h"
#include "engine/formats/hugging_face/model_folder.h"
#include "engine/generation/kv_pool.h"
#include "re2/re2.h"
#include "tests/fuzz/running.h"

namespace inlay {
namespace {

constexpr char kFileMark[] = "\n--file ";
constexpr char kFolder[] = "model";

void LayOut(absl::string_view input) {
  // So that none leads out of the folder, or is both a file and a folder.
  static const RE2 kPlainName(R"((\w{1,40}/)?[\w-]{1,40}\.[\w.]{1,40})");
  std::filesystem::remove_all(kFolder);
  std::filesystem::create_directory(kFolder);
  for (const absl::string_view part : absl::StrSplit(input, kFileMark)) {
    const std::pair<std::string, absl::string_view> file =
        absl::StrSplit(part, absl::MaxSplits('\n', 1));
    if (!RE2::FullMatch(file.first, kPlainName)) continue;
    const auto path = std::filesystem::path(kFolder) / file.first;
    std::filesystem::create_directories(path.parent_path());
    Replace(path, file.second);
  }
}

void Generate(const Session& session, const GenerationSettings& settings) {
  generation::KvPool pool(SmallRuntime(), settings.kv_shape, kMemoryLimit / 2,
                          0);
  generation::KvPool::Text text(pool);
  std::vector<int32_t> tokens;
  for (const int64_t count : {3, 1}) {
    std::vector<int64_t> positions;
    while (std::ssize(positions) < count) {
      positions.push_back(std::ssize(tokens));
      tokens.push_back(static_cast<int32_t>(positions.back()));
    }
    const Tensor both = Tensor::Of<int64_t>({1, count}, positions);
    absl::Status status = text.Reserve(count);
    if (status.ok()) {
      status = session
                   .Run({{kTokenIdsInput, both}, {kPositionsInput, both}},
                        {.deadline = Soon(), .kv_cache = &text.cache()})
                   .status();
    }
    if (!status.ok()) return RequireClear(status);
    text.Commit(tokens);
  }
}

}  // namespace

void Fuzz(absl::string_view input) {
  LayOut(input);
  FileStamps stamps;
  FolderFiles files(kFolder, stamps);
  const absl::StatusOr<ModelFolder> folder = ReadModelFolder(files, {});
  if (!folder.ok()) return RequireClear(folder.status());
  const auto load = [&](const FolderOptions& options) {
    auto session = Session::Load(kFolder, SmallRuntime(), PrecisionFor(input),
                                 nullptr, {.folder = options});
    RequireClear(session.status());
    return std::move(session).value_or(nullptr);
  };
  if (const auto session = load({.adds_text_output = true}))
    RunWithTwoShapes(*session);
  if (!folder->generation) return;
  if (const auto session = load({.generates = true}))
    Generate(*session, *folder->generation);
}

}  // namespace inlay
