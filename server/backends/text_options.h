// What one request asks of a text model, and how that shapes its results.
#ifndef SERVER_BACKENDS_TEXT_OPTIONS_H_
#define SERVER_BACKENDS_TEXT_OPTIONS_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "server/model/parameters.h"
#include "server/model/text_model.h"

namespace inlay {

struct TextOptions {
  // With no parameters, they give what the model's own library does.
  static absl::StatusOr<TextOptions> Of(const TextModel& model,
                                        const ModelParameters& parameters);

  // From the graph's result for one text to its `width` values in the reply.
  void Finish(absl::Span<const float> result, absl::Span<float> row) const;

  enum class Ending : uint8_t { kNone, kNormalize, kSigmoid, kSoftmax };

  text::EncodeOptions encoding;
  bool may_truncate = true;
  std::string prompt;
  int64_t width = 0;
  Ending ending = Ending::kNone;
};

}  // namespace inlay

#endif  // SERVER_BACKENDS_TEXT_OPTIONS_H_
