#include "server/backends/row_options.h"

#include <algorithm>
#include <cmath>

#include "server/model/text_model.h"

namespace inlay {
namespace {

void Scale(absl::Span<float> values, double factor) {
  for (float& value : values) value = static_cast<float>(value * factor);
}

void ApplyEnding(RowOptions::Ending ending, absl::Span<float> row) {
  using enum RowOptions::Ending;
  double sum = 0;
  if (ending == kNormalize) {
    constexpr double kLeastLength = 1e-12;  // PyTorch's.
    for (const double value : row) sum += value * value;
    Scale(row, 1 / std::max(std::sqrt(sum), kLeastLength));
  } else if (ending == kSigmoid) {
    for (float& value : row) value = 1 / (1 + std::exp(-value));
  } else if (ending == kSoftmax) {
    const float largest = std::ranges::max(row);
    for (float& value : row) sum += value = std::exp(value - largest);
    Scale(row, 1 / sum);
  }
}

}  // namespace

RowOptions RowOptions::Of(const TextSettings& settings, int64_t result_width,
                          ParameterReader& parameters) {
  RowOptions options{.result_width = result_width, .width = result_width};
  if (!settings.scores) {
    options.width =
        parameters.Count(kDimensions, result_width).value_or(result_width);
    if (parameters.Flag(kNormalize).value_or(settings.normalizes))
      options.ending = Ending::kNormalize;
  } else if (!parameters.Flag(kRawScores).value_or(settings.gives_logits)) {
    options.ending = settings.labels_exclude_each_other && result_width > 1
                         ? Ending::kSoftmax
                         : Ending::kSigmoid;
  }
  return options;
}

absl::StatusOr<Tensor> RowOptions::Allocate(Invocation& call,
                                            size_t items) const {
  const size_t bytes = items * width * sizeof(float);
  INLAY_ASSIGN_OR_RETURN(void* memory, call.AllocateOutput(0, bytes));
  return Tensor::Wrap(DataType::kFloat32, {static_cast<int64_t>(items), width},
                      memory, bytes);
}

absl::Status RowOptions::Store(const Tensor& result, size_t item,
                               Tensor& rows) const {
  const absl::Span<const float> values = result.values<float>();
  if (result.type() != DataType::kFloat32 || result.size() != result_width ||
      !std::ranges::all_of(values, [](float x) { return std::isfinite(x); })) {
    return absl::InternalError(
        absl::StrCat("the result is not ", result_width, " finite numbers"));
  }
  const absl::Span<float> row(rows.mutable_data<float>() + item * width, width);
  std::copy_n(values.begin(), width, row.begin());
  ApplyEnding(ending, row);
  return absl::OkStatus();
}

}  // namespace inlay
