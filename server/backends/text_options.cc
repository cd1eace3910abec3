#include "server/backends/text_options.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "absl/strings/match.h"
#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"

namespace inlay {
namespace {

// Keeps the first error.
class ParameterReader {
 public:
  explicit ParameterReader(const ModelParameters& parameters)
      : parameters_(parameters) {}

  const absl::Status& status() const { return status_; }

  std::optional<bool> Flag(const char* name) {
    return Find<bool>(name, "true or false");
  }
  std::optional<std::string> Name(const char* name) {
    return Find<std::string>(name, "a name");
  }
  std::optional<int64_t> Count(const char* name, int64_t most) {
    const std::string what = absl::StrCat("a whole number from 1 to ", most);
    const std::optional<int64_t> count = Find<int64_t>(name, what);
    if (count && (*count < 1 || *count > most))
      Expected(name, absl::StrCat(what, ", got ", *count));
    return count;
  }

  void Expected(const char* name, absl::string_view what) {
    status_.Update(Invalid("expected ", Quote(name), " to be ", what));
  }

 private:
  template <typename T>
  std::optional<T> Find(const char* name, absl::string_view what) {
    for (const auto& [key, value] : parameters_) {
      if (key != name) continue;
      if (const T* found = std::get_if<T>(&value)) return *found;
      Expected(name, what);
    }
    return std::nullopt;
  }

  const ModelParameters& parameters_;
  absl::Status status_;
};

void Scale(absl::Span<float> values, double factor) {
  for (float& value : values) value = static_cast<float>(value * factor);
}

}  // namespace

absl::StatusOr<TextOptions> TextOptions::Of(const TextModel& model,
                                            const ModelParameters& parameters) {
  const TextSettings& settings = model.settings;
  ParameterReader reader(parameters);
  TextOptions options{
      .encoding = {.max_tokens = static_cast<size_t>(settings.max_tokens),
                   .truncates_left = settings.truncates_left},
      .may_truncate = reader.Flag(kTruncate).value_or(true),
      .width = model.width};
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
  if (!settings.scores) {
    options.width =
        reader.Count(kDimensions, model.width).value_or(model.width);
    if (reader.Flag(kNormalize).value_or(settings.normalizes))
      options.ending = Ending::kNormalize;
  } else if (!reader.Flag(kRawScores).value_or(settings.gives_logits)) {
    options.ending = settings.labels_exclude_each_other && model.width > 1
                         ? Ending::kSoftmax
                         : Ending::kSigmoid;
  }
  INLAY_RETURN_IF_ERROR(reader.status());
  return options;
}

void TextOptions::Finish(absl::Span<const float> result,
                         absl::Span<float> row) const {
  std::copy_n(result.begin(), row.size(), row.begin());
  double sum = 0;
  if (ending == Ending::kNormalize) {
    constexpr double kLeastLength = 1e-12;  // PyTorch's.
    for (const double value : row) sum += value * value;
    Scale(row, 1 / std::max(std::sqrt(sum), kLeastLength));
  } else if (ending == Ending::kSigmoid) {
    for (float& value : row) value = 1 / (1 + std::exp(-value));
  } else if (ending == Ending::kSoftmax) {
    const float largest = std::ranges::max(row);
    for (float& value : row) sum += value = std::exp(value - largest);
    Scale(row, 1 / sum);
  }
}

}  // namespace inlay
