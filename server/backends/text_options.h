// What one request asks of a text model.
#ifndef SERVER_BACKENDS_TEXT_OPTIONS_H_
#define SERVER_BACKENDS_TEXT_OPTIONS_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "server/backends/row_options.h"
#include "server/model/parameters.h"
#include "server/model/text_model.h"

namespace inlay {

struct TextOptions {
  // With no parameters, they give what the model's own library does.
  static absl::StatusOr<TextOptions> Of(const TextModel& model,
                                        const ModelParameters& parameters);

  text::EncodeOptions encoding;
  bool may_truncate = true;
  std::string prompt;
  RowOptions rows;
};

}  // namespace inlay

#endif  // SERVER_BACKENDS_TEXT_OPTIONS_H_
