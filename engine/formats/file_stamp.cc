#include "engine/formats/file_stamp.h"

#include <sys/stat.h>

#include <ctime>

namespace inlay {

FileStamp StampOf(const std::string& path) {
  struct stat info{};
  if (stat(path.c_str(), &info) != 0) return {};
  return {static_cast<int64_t>(info.st_ino),
          info.st_size,
          info.st_mtim.tv_sec,
          info.st_mtim.tv_nsec,
          info.st_ctim.tv_sec,
          info.st_ctim.tv_nsec};
}

bool IsSettled(const FileStamp& stamp) {
  constexpr int kChangeSeconds = 4;  // Its place in the stamp.
  constexpr int kCoarsestTick = 2;   // FAT's, in seconds.
  return stamp[kChangeSeconds] + kCoarsestTick < std::time(nullptr);
}

}  // namespace inlay
