#include "server/repository/model_versions.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <new>
#include <set>

#include "absl/strings/strip.h"
#include "engine/tensor/status.h"
#include "server/backends/backend.h"
#include "server/base/heap.h"
#include "server/base/log.h"
#include "server/base/text.h"
#include "server/repository/members.h"

namespace inlay {
namespace {

absl::Status StillChanging(const ModelFile& file) {
  return absl::AbortedError(file.shown + ": the file is still changing");
}

bool IsBeingWritten(const ModelFile& file, WriterWatch* writers) {
  return writers != nullptr &&
         std::ranges::any_of(file.Paths(), [&](const std::string& path) {
           return writers->HasWriter(path);
         });
}

FileProblem ProblemOf(const absl::Status& result) {
  switch (result.code()) {
    case absl::StatusCode::kOk:
      return FileProblem::kNone;
    case absl::StatusCode::kAborted:
      return FileProblem::kChanging;
    case absl::StatusCode::kNotFound:
    case absl::StatusCode::kPermissionDenied:
      return FileProblem::kUnreadable;
    case absl::StatusCode::kUnimplemented:
      return FileProblem::kUnsupported;
    case absl::StatusCode::kResourceExhausted:
      return FileProblem::kMemory;
    default:
      return FileProblem::kInvalid;
  }
}

void Record(const absl::Status& result, VersionStatus& version) {
  version.problem = ProblemOf(result);
  version.reason = std::string(result.message());
}

// The system may refuse what the budget allows, as under `ulimit -v`.
absl::StatusOr<Loaded> LoadWith(const Backend& backend,
                                const ModelSource& source) {
  try {
    return backend.load(source);
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError(
        source.path + ": the system has too little memory to load it");
  }
}

void DeleteModel(const Model* model) {
  const ReturnFreedMemory scope;
  delete model;
}

}  // namespace

bool ModelVersions::Attempt::Had(const Members& now) const {
  if (!members.ok() || !now.ok()) return members.status() == now.status();
  return std::ranges::equal(*members, *now, {},
                            &std::weak_ptr<const Model>::lock);
}

// Otherwise unloading a member would not free it.
void ModelVersions::DropThoseThatLostMembers() {
  const auto is_lost = [this](const DeclaredStep& step) {
    return !repository_.Find(step.model, step.version).ok();
  };
  for (const auto& [number, source] : sources_) {
    VersionStatus& version = status_.versions[number];
    if (!version.model ||
        std::ranges::none_of(source.config.declaration().steps, is_lost))
      continue;
    version = {.reason = "one of its members is not loaded"};
    attempts_.erase(number);
  }
}

void ModelVersions::FollowMembers() {
  if (sources_.empty()) return;
  DropThoseThatLostMembers();
  for (const auto& [number, source] : sources_) {
    const Members members =
        FindMembers(repository_, name_, source.config.declaration().steps);
    const ModelHandle& served = status_.versions[number].model;
    if ((served && members.ok() && served->members == *members) ||
        attempts_[number].Had(members))
      continue;
    FileStamps read;
    attempts_[number] = {.file = source.file};
    const auto start = std::chrono::steady_clock::now();
    Adopt(number, members, Build(number, source, members, read));
    LogLoad(number, start);
  }
  Publish();
}

absl::Status ModelVersions::Serve(ModelFiles& files, const Options& options) {
  DropThoseThatLostMembers();
  std::set<int64_t, std::greater<>> numbers;
  for (const auto& [number, file] : files) numbers.insert(number);
  for (const auto& [number, version] : status_.versions) numbers.insert(number);

  const VersionPolicy version_policy =
      files.empty() ? VersionPolicy() : files.begin()->second.version_policy;
  const auto is_wanted = [&](int64_t number) {
    return !version_policy.only || version_policy.only->contains(number);
  };
  absl::Status failure;
  std::set<int64_t> kept;
  int served = 0;
  for (const int64_t number : numbers) {
    if (served == version_policy.newest.value_or(options.versions) &&
        served > 0)
      break;
    const auto file = files.find(number);
    if (file != files.end() && is_wanted(number)) {
      failure.Update(Update(number, file->second, options));
    } else if (failure.ok() || !status_.versions[number].model) {
      continue;
    }
    kept.insert(number);
    served += status_.versions[number].model != nullptr;
  }
  // A version that was taken away, to go back to older ones that all fail.
  for (const auto& [number, version] : status_.versions) {
    if (served > 0 || failure.ok() || !version.model) continue;
    kept.insert(number);
    ++served;
  }
  for (const int64_t number : numbers) {
    if (kept.contains(number)) continue;
    Retire(number, files,
           version_policy.newest ? "its config's version_policy leaves it out"
                                 : "a newer version is served (--versions)");
  }
  Publish();
  return failure;
}

absl::Status ModelVersions::Update(int64_t number, ModelFile& file,
                                   const Options& options) {
  VersionStatus& version = status_.versions[number];
  Attempt& last = attempts_[number];
  // Memory may have been freed since. Reading is costly, so try ever less
  // often.
  constexpr unsigned kLongestWait = 32;
  const unsigned rounds = last.file == file ? last.rounds + 1 : 0;
  last.rounds = rounds;
  const bool again =
      options.retry || absl::IsAborted(last.result) ||
      (absl::IsResourceExhausted(last.result) &&
       (std::has_single_bit(rounds) || rounds % kLongestWait == 0));
  const Members members =
      options.cycle.ok()
          ? FindMembers(repository_, name_, file.version_policy.steps)
          : options.cycle;
  const bool has_changed = last.file != file || !last.Had(members);
  if (has_changed || (again && !last.result.ok())) {
    if (IsBeingWritten(file, options.writers)) {
      NoteChanging(number, file);
      return StillChanging(file);
    }
    version.loading = true;
    Publish();
    if (has_changed || options.retry) {
      Log(LogLevel::kInfo, "loading a model",
          {{"model", name_}, {"version", absl::StrCat(number)}});
    }
    const auto start = std::chrono::steady_clock::now();
    const absl::StatusOr<ModelHandle> model =
        Read(number, file, members, options);
    const bool news = has_changed || options.retry || model.ok();
    last = {.file = file, .rounds = rounds};
    version.loading = false;
    Adopt(number, members, model);
    if (news) LogLoad(number, start);
  }
  Record(last.result, version);
  return last.result;
}

void ModelVersions::Adopt(int64_t number, const Members& members,
                          const absl::StatusOr<ModelHandle>& model) {
  Attempt& attempt = attempts_[number];
  attempt.result = model.status();
  if (members.ok()) {
    attempt.members.emplace(members->begin(), members->end());
  } else {
    attempt.members = members.status();
  }
  VersionStatus& version = status_.versions[number];
  if (model.ok()) {
    version.model = *model;
    ++status_.loads;
  } else if (!absl::IsAborted(model.status())) {
    ++status_.failed_loads;
  }
  Record(attempt.result, version);
}

absl::StatusOr<ModelHandle> ModelVersions::Read(int64_t number, ModelFile& file,
                                                const Members& members,
                                                const Options& options) {
  if (!file.rival.empty()) {
    return Invalid(file.shown, " and ", file.rival, " are both version ",
                   number, "; remove one");
  }
  const ReturnFreedMemory scope;
  FileStamps read;
  const absl::StatusOr<Config> config =
      Config::Read(file.config, name_, settings_);
  absl::StatusOr<ModelHandle> model =
      config.ok() ? Build(number, {file, *config}, members, read)
                  : Annotate(config.status(), file.config_shown);
  const bool settled =
      !options.wait || std::ranges::all_of(read, [&](const auto& entry) {
        return file.weights.contains(entry.first) || IsSettled(entry.second);
      });
  file.weights = std::move(read);
  if (!settled || file.Restamped() != file ||
      IsBeingWritten(file, options.writers))
    return StillChanging(file);
  if (!model.ok()) return model;
  sources_.erase(number);
  if (!(*model)->members.empty()) sources_[number] = {file, *config};
  return model;
}

absl::StatusOr<ModelHandle> ModelVersions::Build(int64_t number,
                                                 const Source& source,
                                                 const Members& members,
                                                 FileStamps& read) {
  const auto& [file, config] = source;
  const Backend& backend = BackendOf(file.path, config.declaration());
  absl::Status usable = config.CheckSupported(backend.config_names);
  usable.Update(members.status());
  if (!usable.ok()) return Annotate(usable, file.config_shown);
  if (file.path.ends_with(".py"))
    return Unsupported(file.shown, ": it is code", kInPlaceOfPython);
  auto loaded = LoadWith(backend, {.name = name_,
                                   .path = file.path,
                                   .settings = config.settings(),
                                   .config = config.declaration(),
                                   .members = *members,
                                   .runtime = runtime_,
                                   .other_files = read});
  if (!loaded.ok()) {
    // Clients see the reason, and where the folder is is not their business.
    const absl::Status& error = loaded.status();
    return absl::Status(
        error.code(),
        file.shown + ValidUtf8(absl::StripPrefix(error.message(), file.path)));
  }
  const std::shared_ptr<Model> model(
      new Model{.name = name_,
                .version = absl::StrCat(number),
                .platform = loaded->platform,
                .servable = std::move(loaded->servable),
                .alternative = std::move(loaded->alternative),
                .text = std::move(loaded->text),
                .classifies_images = loaded->classifies_images,
                .members = *members},
      DeleteModel);
  if (const absl::Status applied = config.Apply(*model, file.path);
      !applied.ok())
    return Annotate(applied,
                    file.config.path.empty() ? file.shown : file.config_shown);
  if (const std::string skipped = config.Skipped(); !skipped.empty()) {
    Log(LogLevel::kWarning, "skipping settings that have no effect here",
        {{"file", file.config_shown}, {"settings", skipped}});
  }
  return model;
}

void ModelVersions::NoteChanges(const ModelFiles& files,
                                const ModelFiles& before) {
  for (const auto& [number, file] : files) {
    const auto earlier = before.find(number);
    if (earlier == before.end() || earlier->second != file)
      NoteChanging(number, file);
  }
  Publish();
}

void ModelVersions::NoteChanging(int64_t number, const ModelFile& file) {
  VersionStatus& version = status_.versions[number];
  if (version.problem == FileProblem::kChanging) return;
  Record(StillChanging(file), version);
  Log(LogLevel::kInfo, "waiting for a model's file to stop changing",
      {{"model", name_}, {"file", file.shown}});
}

void ModelVersions::Unload(const ModelFiles& files) {
  for (const auto& [number, file] : files) status_.versions.try_emplace(number);
  for (auto next = status_.versions.begin(); next != status_.versions.end();) {
    Retire(next++->first, files, "it is not loaded");
  }
  Publish();
}

// Stops serving a version. It stays in the index while it has a file.
void ModelVersions::Retire(int64_t number, const ModelFiles& files,
                           const char* reason) {
  VersionStatus& version = status_.versions[number];
  if (version.model) {
    Log(LogLevel::kInfo, "unloaded a model",
        {{"model", name_}, {"version", version.model->version}});
  }
  version = {.reason = reason};
  attempts_.erase(number);
  sources_.erase(number);
  if (!files.contains(number)) status_.versions.erase(number);
}

bool ModelVersions::is_served() const {
  return std::ranges::any_of(status_.versions, [](const auto& entry) {
    return entry.second.model != nullptr;
  });
}

std::set<std::string> ModelVersions::members() const {
  std::set<std::string> names;
  for (const auto& [number, source] : sources_) {
    for (const DeclaredStep& step : source.config.declaration().steps)
      names.insert(step.model);
  }
  return names;
}

void ModelVersions::LogLoad(int64_t number,
                            std::chrono::steady_clock::time_point start) const {
  const absl::Status& result = attempts_.at(number).result;
  const std::string version = absl::StrCat(number);
  if (result.ok()) {
    Log(LogLevel::kInfo, "loaded a model",
        {{"model", name_},
         {"version", version},
         {"seconds", SecondsSince(start), /*is_number=*/true}});
  } else if (absl::IsAborted(result)) {
    Log(LogLevel::kInfo, "waiting for a model's file to stop changing",
        {{"model", name_}, {"version", version}});
  } else {
    Log(LogLevel::kError, "cannot load a model",
        {{"model", name_}, {"version", version}, {"reason", result.message()}});
  }
}

}  // namespace inlay
