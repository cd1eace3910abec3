// What every format's reader is given.
#ifndef ENGINE_FORMATS_MODEL_SOURCE_H_
#define ENGINE_FORMATS_MODEL_SOURCE_H_

#include <cstdint>
#include <string>

#include "engine/formats/file_stamp.h"
#include "engine/formats/read_options.h"
#include "engine/system/memory_budget.h"

namespace inlay {

struct ModelSource {
  // Call it before opening any other file.
  void Note(const std::string& file) {
    if (!files.contains(file)) files[file] = StampOf(file);
  }

  const std::string path;
  int64_t size = 0;
  MemoryBudget::Charge
      charge;  // Holds `size`, and takes whatever more is read.
  FileStamps& files;
  const ReadOptions& options;
};

}  // namespace inlay

#endif  // ENGINE_FORMATS_MODEL_SOURCE_H_
