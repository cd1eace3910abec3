// What a model's files leave to whoever loads them.
#ifndef ENGINE_FORMATS_READ_OPTIONS_H_
#define ENGINE_FORMATS_READ_OPTIONS_H_

#include <bit>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "engine/formats/hugging_face/folder_options.h"

namespace inlay {

// The settings of Triton's back end for forests, FIL. With them a file of trees
// takes "input__0" and gives "output__0", both float32.
struct FilOptions {
  bool classifies = false;
  bool gives_probabilities = false;
  float threshold = 0.5;  // Of two classes, the second wins above this.
  int64_t width = 0;      // Of the output, as its config says; or 0.
};

struct ReadOptions {
  // Differs whenever the options do.
  std::string Key() const {
    if (!fil) {
      return absl::StrCat(folder.Key(), "\n", is_onnx, "\n",
                          absl::StrJoin(given_inputs, "\n"));
    }
    return absl::StrCat("fil ", fil->classifies, fil->gives_probabilities, " ",
                        std::bit_cast<uint32_t>(fil->threshold), " ",
                        fil->width);
  }

  FolderOptions folder;
  std::optional<FilOptions> fil;
  bool is_onnx = false;  // Even if its name says nothing.
  // An ONNX input that has an initializer is a constant, unless it is one of
  // these. The initializer is then its default.
  std::vector<std::string> given_inputs;
};

}  // namespace inlay

#endif  // ENGINE_FORMATS_READ_OPTIONS_H_
