#include "engine/passes/fit.h"

#include <algorithm>
#include <optional>

#include "engine/geometry/nest.h"
#include "engine/geometry/region.h"

namespace inlay {
namespace {

// With runs shorter than this, gathering the rows first is faster.
constexpr int64_t kShortestRun = 3;

bool HasRows(const View& view, int64_t length) {
  return ContiguousRows(view, length).has_value();
}

// Each row is contiguous, or repeats one value.
bool IsPerColumn(const View& view, int64_t columns) {
  const std::optional<RowSplit> rows = SplitRows(view, columns);
  return rows &&
         (rows->inner.IsContiguous() || rows->inner == View::Repeat(columns));
}

struct InputRule {
  bool operator()(std::monostate /*removed*/) const { return true; }

  bool operator()(const MoveStep& /*move*/) const {
    return Align({&view(), &step.outputs[index].view}).has_value();
  }

  bool operator()(const MapStep& /*map*/) const {
    if (view().axes().size() <= 1) return true;
    absl::InlinedVector<const View*, kMaxStreams> views = {
        &step.outputs[0].view, &view()};
    for (size_t i = 0; i < index; ++i) views.push_back(&step.inputs[i].view);
    return Align(views).has_value();
  }

  bool operator()(const ReduceStep& reduce) const {
    return SplitRows(view(), reduce.length).has_value();
  }

  bool operator()(const NormalizeStep& normalize) const {
    return HasRows(view(), normalize.length);
  }

  bool operator()(const MatMulStep& product) const {
    if (index == kRows) {
      const std::optional<RowSplit> rows = SplitRows(view(), product.depth);
      return rows && rows->inner.inner().stride == 1 &&
             rows->inner.inner().extent >=
                 std::min(product.depth, kShortestRun);
    }
    if (index > kResidual) return IsPerColumn(view(), product.columns);
    if (index != kWeights) return HasRows(view(), product.columns);
    if (product.has_panels) return false;
    const std::optional<RowSplit> rows = SplitRows(view(), product.columns);
    if (!rows || rows->inner.axes().size() > 1) return false;
    const std::optional<RowSplit> matrices =
        SplitRows(rows->outer, product.depth);
    return matrices && (matrices->inner.axes().size() <= 1 ||
                        IsWholeWeight(program, operand));
  }

  bool operator()(const WindowStep& window) const {
    if (index > kResidual) return IsPerColumn(view(), window.channels);
    if (index != kRows) return view().IsContiguous();
    const std::optional<View> taps = ContiguousRows(view(), window.channels);
    return taps && SplitRows(*taps, window.taps);
  }

  bool operator()(const IndexStep& gather) const {
    if (index == IndexStep::kIndices) return view().IsContiguous();
    const std::optional<View> slices = ContiguousRows(view(), gather.slice);
    const std::optional<RowSplit> choices =
        slices ? SplitRows(*slices, gather.extent) : std::nullopt;
    return choices && choices->inner.axes().size() <= 1;
  }

  bool operator()(const AttentionStep& attention) const {
    const auto [rows, columns] = attention.SidesOf(index);
    return SplitMatrices(view(), rows, columns).has_value();
  }

  bool operator()(const RecurrentStep& recurrent) const {
    const size_t product = index - RecurrentStep::kStateWeights;
    return product < recurrent.products.size() &&
           InputRule{program, step, kWeights,
                     operand}(recurrent.products[product]);
  }

  bool operator()(const CallStep& /*call*/) const {
    return view().IsContiguous();
  }

  // These are made after the last change of a view.
  bool operator()(const WinogradStep& /*winograd*/) const { return false; }
  bool operator()(const FusedBlockStep& /*block*/) const { return false; }

  const View& view() const { return operand.view; }

  const Program& program;
  const Step& step;
  size_t index;
  const Operand& operand;
};

}  // namespace

bool InputFits(const Program& program, const Step& step, size_t index,
               const Operand& operand) {
  return !operand.present() || operand.view.IsContiguous() ||
         std::visit(InputRule{program, step, index, operand}, step.op);
}

bool OutputsFit(const Step& step) {
  const View& view = step.outputs[0].view;
  if (const auto* normalize = step.As<NormalizeStep>()) {
    return HasRows(view, normalize->length);
  }
  if (const auto* product = step.As<MatMulStep>()) {
    return HasRows(view, product->columns);
  }
  if (const auto* window = step.As<WindowStep>()) {
    return HasRows(view, window->channels);
  }
  if (const auto* attention = step.As<AttentionStep>()) {
    return SplitMatrices(view, attention->queries, attention->width)
        .has_value();
  }
  if (const auto* gather = step.As<IndexStep>())
    return HasRows(view, gather->slice);
  return (step.As<CallStep>() == nullptr &&
          step.As<RecurrentStep>() == nullptr) ||
         std::ranges::all_of(step.outputs, &View::IsContiguous, &Operand::view);
}

bool Fits(const Program& program, const Step& step) {
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    if (!InputFits(program, step, i, step.inputs[i])) return false;
  }
  return OutputsFit(step);
}

bool IsWholeWeight(const Program& program, const Operand& operand) {
  const Program::TensorInfo& tensor = program.tensors[operand.tensor];
  return tensor.home == Program::Home::kWeight &&
         (program.IsWhole(operand) ||
          Destination({0, operand.view, View::Dense(tensor.size)},
                      tensor.size));
}

PackingTime PackingTimeOf(const Program& program, const Step& product) {
  if (product.As<MatMulStep>()->has_panels) return PackingTime::kAtLoad;
  return IsWholeWeight(program, product.inputs[kWeights])
             ? PackingTime::kWhilePlanning
             : PackingTime::kOnEachRun;
}

}  // namespace inlay
