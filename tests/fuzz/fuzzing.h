// What the fuzz targets share. run.py starts each in a folder of its own.
#ifndef TESTS_FUZZ_FUZZING_H_
#define TESTS_FUZZ_FUZZING_H_

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "cli/file.h"

namespace inlay {

// Each target defines it.
void Fuzz(absl::string_view input);

// Ends the process, which libFuzzer reports as a finding.
inline void Require(bool holds, absl::string_view failure) {
  if (holds) return;
  std::cerr << "ERROR: " << failure << '\n';
  std::abort();
}

inline void Require(const absl::Status& status) {
  Require(status.ok(), status.ToString());
}

// Bad input may be refused, but never as a fault of Inlay's own.
inline void RequireClear(const absl::Status& status) {
  Require(status.ok() || !(absl::IsInternal(status) ||
                           absl::IsUnknown(status) || status.message().empty()),
          status.ToString());
}

// A new file each time, since overwriting one makes the file system wait for
// the disk.
inline void Replace(const std::string& path, absl::string_view bytes) {
  std::remove(path.c_str());
  Require(cli::WriteFile(path, {bytes}));
}

}  // namespace inlay

extern "C" [[gnu::used]] inline int LLVMFuzzerTestOneInput(const uint8_t* data,
                                                           size_t size) {
  inlay::Fuzz({reinterpret_cast<const char*>(data), size});
  return 0;
}

#endif  // TESTS_FUZZ_FUZZING_H_
