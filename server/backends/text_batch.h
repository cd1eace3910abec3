// The texts of one request, and their tokens.
#ifndef SERVER_BACKENDS_TEXT_BATCH_H_
#define SERVER_BACKENDS_TEXT_BATCH_H_
#include <atomic>
#include <vector>

#include "server/backends/text_options.h"
#include "server/model/servable.h"
#include "server/model/text_model.h"

namespace inlay {

class TextBatch {
 public:
  explicit TextBatch(const TextModel& model) : model_(model) {}

  // An input that is not called `name` holds the second text of each pair. The
  // inputs must outlive this.
  absl::Status Read(absl::Span<const NamedTensor> inputs,
                    const std::string& name, const ModelParameters& parameters);

  size_t size() const { return texts_.size(); }
  const TextOptions& options() const { return options_; }

  // Thread-safe.
  absl::StatusOr<std::vector<text::EncodedToken>> Encode(size_t index);

  // Of those that have been encoded.
  Usage usage() const { return {tokens_, truncated_texts_}; }

 private:
  const TextModel& model_;
  std::vector<absl::string_view> texts_;
  std::vector<absl::string_view> pairs_;
  TextOptions options_;
  std::atomic<int64_t> tokens_ = 0;
  std::atomic<int64_t> truncated_texts_ = 0;
};

}  // namespace inlay

#endif  // SERVER_BACKENDS_TEXT_BATCH_H_
