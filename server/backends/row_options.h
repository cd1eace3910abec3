// How a graph's result for one item, an embedding or logits, becomes its row of
// the reply.
#ifndef SERVER_BACKENDS_ROW_OPTIONS_H_
#define SERVER_BACKENDS_ROW_OPTIONS_H_
#include <cstddef>
#include <cstdint>

#include "engine/formats/hugging_face/text_settings.h"
#include "server/backends/parameter_reader.h"
#include "server/model/servable.h"

namespace inlay {

struct RowOptions {
  enum class Ending : uint8_t { kNone, kNormalize, kSigmoid, kSoftmax };

  // With no parameters, they give what the model's own library does. An error
  // is left in `parameters`.
  static RowOptions Of(const TextSettings& settings, int64_t result_width,
                       ParameterReader& parameters);

  // The call's one output.
  absl::StatusOr<Tensor> Allocate(Invocation& call, size_t items) const;
  // Several threads may store their own items at once.
  absl::Status Store(const Tensor& result, size_t item, Tensor& rows) const;

  int64_t result_width = 0;
  int64_t width = 0;
  Ending ending = Ending::kNone;
};

}  // namespace inlay

#endif  // SERVER_BACKENDS_ROW_OPTIONS_H_
