#include "server/backends/text_options.h"

#include <optional>

#include "absl/strings/match.h"
#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"

namespace inlay {
absl::StatusOr<TextOptions> TextOptions::Of(const TextModel& model,
                                            const ModelParameters& parameters) {
  const TextSettings& settings = model.settings;
  ParameterReader reader(parameters);
  TextOptions options{
      .encoding = {.max_tokens = static_cast<size_t>(settings.max_tokens),
                   .truncates_left = settings.truncates_left},
      .may_truncate = reader.Flag(kTruncate).value_or(true)};
  if (const auto side = reader.Name(kTruncationDirection)) {
    options.encoding.truncates_left = absl::EqualsIgnoreCase(*side, "left");
    if (!options.encoding.truncates_left &&
        !absl::EqualsIgnoreCase(*side, "right"))
      reader.Expected(kTruncationDirection,
                      "left or right, got " + Quote(*side));
  }
  if (const auto most = reader.Count(kMaxPairTokens, INT32_MAX))
    options.encoding.max_second_tokens = *most;
  INLAY_ASSIGN_OR_RETURN(options.prompt,
                         model.Prompt(reader.Name(kPromptName)));
  options.rows = RowOptions::Of(settings, model.width, reader);
  INLAY_RETURN_IF_ERROR(reader.status());
  return options;
}

}  // namespace inlay
