// How a text is prepared for a model, and what is made of its result.
#ifndef ENGINE_FORMATS_HUGGING_FACE_TEXT_SETTINGS_H_
#define ENGINE_FORMATS_HUGGING_FACE_TEXT_SETTINGS_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace inlay {

struct TextSettings {
  // Whether it gives a score for each label, and not an embedding.
  bool scores = false;

  int64_t max_tokens = 0;
  bool truncates_left = false;
  bool lowers_case = false;
  bool gives_token_types = true;  // If not, the model gets zeros.
  // Texts to put before the user's, by name, and the one to use by default.
  std::map<std::string, std::string> prompts;
  std::string default_prompt;

  // Whether the embedding is to be scaled to a length of 1. The graph leaves
  // that undone, so that a request can choose.
  bool normalizes = false;

  std::vector<std::string> labels;
  bool labels_exclude_each_other = false;  // So softmax, and not sigmoid.
  bool is_regression = false;
  bool gives_logits = false;  // Whether its own library applies neither.
};

}  // namespace inlay

#endif  // ENGINE_FORMATS_HUGGING_FACE_TEXT_SETTINGS_H_
