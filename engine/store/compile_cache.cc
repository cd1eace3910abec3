#include "engine/store/compile_cache.h"

#include <algorithm>

#include "engine/store/entry.h"
#include "engine/store/hash.h"
#include "engine/store/tables.h"

namespace inlay {

CompileCache::CompileCache(Folder folder, const std::string& options, Warn warn)
    : folder_(std::move(folder)), warn_(std::move(warn)) {
  const absl::StatusOr<std::string> build = HashFile("/proc/self/exe");
  if (Check(build.status())) setting_ = Hash({*build, options});
}

bool CompileCache::Check(const absl::Status& status) const {
  if (!status.ok() && !absl::IsNotFound(status) && warn_) warn_(status);
  return status.ok();
}

std::string CompileCache::FilesName(const std::string& path,
                                    const std::string& reading) const {
  return Hash({setting_.value_or(""), Hash({path}), reading}) + ".files";
}

template <typename Object>
std::optional<Object> CompileCache::Read(const std::string& name) const {
  const absl::StatusOr<Mapping> file = folder_.Read(name);
  if (!Check(file.status())) return std::nullopt;
  std::string_view bytes = **file;
  absl::StatusOr<Object> object = Take<Object>(bytes);
  if (!Check(object.status())) return std::nullopt;
  return *std::move(object);
}

std::optional<std::string> CompileCache::KnownKey(const std::string& path,
                                                  const std::string& reading,
                                                  FileStamps& files) const {
  const auto known = Read<stored::FilesT>(FilesName(path, reading));
  if (!known) return std::nullopt;
  FileStamps now;
  for (const auto& file : known->files) {
    now[file->path] = StampOf(file->path);
    if (!std::ranges::equal(file->stamp, now[file->path])) return std::nullopt;
  }
  files = std::move(now);
  return known->key;
}

std::optional<std::string> CompileCache::KeyOfContent(
    const std::string& path, const std::string& reading,
    const FileStamps& files) const {
  if (!setting_) return std::nullopt;
  // A write while it is hashed might not show in an unsettled file's stamp.
  const bool settled = std::ranges::all_of(
      files, [](const auto& file) { return IsSettled(file.second); });
  stored::FilesT known;
  std::string hashes;
  for (const auto& [file, stamp] : files) {
    const absl::StatusOr<std::string> hash =
        stamp == FileStamp() ? "absent" : HashFile(file);
    if (!Check(hash.status()) || StampOf(file) != stamp) return std::nullopt;
    // The model's own comes first, whatever its name.
    hashes.insert(file == path ? 0 : hashes.size(), *hash);
    stored::FileT& entry =
        *known.files.emplace_back(std::make_unique<stored::FileT>());
    entry.path = file;
    entry.stamp.assign(stamp.begin(), stamp.end());
  }
  known.key = Hash({*setting_, Hash({reading}), hashes});
  // Keep warns of a folder that cannot be written, if that matters.
  if (settled)
    folder_.Write(FilesName(path, reading), {BytesOf(known)}).IgnoreError();
  return known.key;
}

std::optional<Compiled> CompileCache::Find(const std::string& key) const {
  absl::StatusOr<Compiled> compiled = ReadEntry(folder_, key + ".model");
  if (!Check(compiled.status())) return std::nullopt;
  return *std::move(compiled);
}

bool CompileCache::Keep(const std::string& key,
                        const Compiled& compiled) const {
  const absl::Status written = WriteEntry(folder_, key + ".model", compiled);
  if (!written.ok() && warn_) warn_(written);  // A missing folder included.
  return written.ok();
}

RecentShapes CompileCache::FindShapes(const std::string& key) const {
  const auto found = Read<stored::ShapesT>(key + ".shapes");
  if (!found) return {};
  RecentShapes shapes;
  for (const auto& run : found->runs) {
    InputShapes& inputs = shapes.emplace_back();
    for (const auto& input : run->inputs)
      inputs.emplace_back(input->shape.begin(), input->shape.end());
  }
  return shapes;
}

void CompileCache::KeepShapes(const std::string& key,
                              const RecentShapes& shapes) const {
  stored::ShapesT table;
  for (const InputShapes& inputs : shapes) {
    stored::RunT& run =
        *table.runs.emplace_back(std::make_unique<stored::RunT>());
    for (const Shape& shape : inputs) {
      run.inputs.emplace_back(std::make_unique<stored::ArrayT>())
          ->shape.assign(shape.begin(), shape.end());
    }
  }
  Check(folder_.Write(key + ".shapes", {BytesOf(table)}));
}

}  // namespace inlay
