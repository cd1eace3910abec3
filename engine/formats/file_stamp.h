// Tells whether a file has changed, without reading it.
#ifndef ENGINE_FORMATS_FILE_STAMP_H_
#define ENGINE_FORMATS_FILE_STAMP_H_

#include <array>
#include <cstdint>
#include <map>
#include <string>

namespace inlay {

// Changes whenever a file is written, replaced, or made readable. It is all
// zeros for a file that does not exist.
using FileStamp = std::array<int64_t, 6>;
using FileStamps = std::map<std::string, FileStamp>;  // By path.

// Links are followed.
FileStamp StampOf(const std::string& path);

// Whether the file is old enough that any further write must change its stamp.
bool IsSettled(const FileStamp& stamp);

}  // namespace inlay

#endif  // ENGINE_FORMATS_FILE_STAMP_H_
