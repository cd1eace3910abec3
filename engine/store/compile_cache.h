// Compiled models on disk, by the hash of everything that went into them.
#ifndef ENGINE_STORE_COMPILE_CACHE_H_
#define ENGINE_STORE_COMPILE_CACHE_H_

#include <functional>
#include <optional>
#include <string>

#include "engine/formats/file_stamp.h"
#include "engine/plan/compiled.h"
#include "engine/store/folder.h"

namespace inlay {

// It is only a cache: nothing here fails. What goes wrong is passed to `warn`,
// and counts as a miss. Thread-safe. Paths of models are absolute, and
// `reading` is whatever else decides what is read from one.
class CompileCache {
 public:
  using Warn = std::function<void(const absl::Status&)>;

  // `options` is whatever else decides how a model is compiled.
  CompileCache(Folder folder, const std::string& options, Warn warn);

  // The key that KeyOfContent last gave, if no file of the model has changed.
  // `files` then gets those files.
  std::optional<std::string> KnownKey(const std::string& path,
                                      const std::string& reading,
                                      FileStamps& files) const;

  // Hashes the files that a model was read from or lacked. None if they have
  // changed since.
  std::optional<std::string> KeyOfContent(const std::string& path,
                                          const std::string& reading,
                                          const FileStamps& files) const;

  std::optional<Compiled> Find(const std::string& key) const;
  bool Keep(const std::string& key, const Compiled& compiled) const;

  RecentShapes FindShapes(const std::string& key) const;
  void KeepShapes(const std::string& key, const RecentShapes& shapes) const;

 private:
  bool Check(const absl::Status& status) const;
  std::string FilesName(const std::string& path,
                        const std::string& reading) const;

  template <typename Object>
  std::optional<Object> Read(const std::string& name) const;

  const Folder folder_;
  const Warn warn_;
  std::optional<std::string>
      setting_;  // The hash of the build and the options.
};

}  // namespace inlay

#endif  // ENGINE_STORE_COMPILE_CACHE_H_
