#include "engine/plan/images.h"

#include <algorithm>

#include "engine/exec/winograd.h"
#include "engine/plan/fit.h"

namespace inlay {
namespace {

bool IsPlainProduct(const Program& program,
                    absl::Span<const Step* const> steps) {
  const auto* product = steps.empty() ? nullptr : steps[0]->As<MatMulStep>();
  return product != nullptr && product->batch == 1 &&
         !product->finish.landing && !steps[0]->continues &&
         (steps.size() == 1 || !steps[1]->continues) &&
         IsWholeWeight(program, steps[0]->inputs[kWeights]);
}

// The one constant that a Move fills with.
std::optional<float> FillOf(const Program& program, const Step& move) {
  const Operand& first = move.inputs[0];
  const Tensor* constant = program.tensors[first.tensor].constant;
  const auto is_same = [&](const Operand& input) {
    return input.tensor == first.tensor;
  };
  if (constant == nullptr || constant->size() != 1 ||
      !std::ranges::all_of(move.inputs, is_same))
    return std::nullopt;
  return *constant->data<float>();
}

// `written` and `read` list the starts of pixels and of windows, in `size`
// floats.
std::optional<StripsCommand::Geometry> FindGeometry(const View& written,
                                                    const View& read,
                                                    const View& taps,
                                                    int64_t channels,
                                                    int64_t size) {
  const Axes& in = written.axes();
  const Axes& out = read.axes();
  if (in.size() < 2 || in.size() > 3 || out.size() != in.size() ||
      read.offset() != 0)
    return std::nullopt;
  const Axis down = in.end()[-2];
  const Axis out_down = out.end()[-2];
  const int64_t pitch = down.stride;
  const int64_t images = in.size() == 3 ? in[0].extent : 1;
  const auto forwards = [&](const Axis& axis) {
    return axis.stride > 0 && axis.stride % channels == 0;
  };
  if (in.back().stride != channels || !std::ranges::all_of(in, forwards) ||
      !std::ranges::all_of(out, forwards) ||
      !std::ranges::all_of(taps.axes(), forwards) ||
      out_down.stride % pitch != 0 || written.offset() % channels != 0 ||
      (images > 1 && (in[0] != out[0] || in[0].stride * images != size))) {
    return std::nullopt;
  }
  const int64_t reach = taps.At(taps.size() - 1);
  const StripsCommand::Geometry shape{images,
                                      down.extent,
                                      in.back().extent,
                                      written.offset() / pitch,
                                      written.offset() % pitch / channels,
                                      pitch / channels,
                                      reach / pitch + 1,
                                      out_down.stride / pitch,
                                      out_down.extent,
                                      out.back().extent};
  // No row may run on into the next.
  const bool fits =
      shape.left + shape.width <= shape.padded_width &&
      (shape.out_width - 1) * out.back().stride + reach % pitch < pitch;
  return fits ? std::optional(shape) : std::nullopt;
}

}  // namespace

std::optional<SmallWindows> AsSmallWindows(const Program& program,
                                           const Step& product) {
  const MatMulStep& form = *product.As<MatMulStep>();
  if (form.batch != 1 || form.finish.landing || form.depth % 9 != 0 ||
      !IsWholeWeight(program, product.inputs[kWeights]))
    return std::nullopt;
  const auto [starts, window] =
      *SplitRows(product.inputs[kRows].view, form.depth);
  if (starts.axes().size() < 2) return std::nullopt;
  const Axis down = starts.axes().end()[-2];
  const Axis across = starts.inner();
  const int64_t channels = form.depth / 9;
  if (window != View(0, {3, 3, channels}, {down.stride, across.stride, 1}))
    return std::nullopt;
  if (!WinogradPays(down.extent, across.extent, channels, form.columns))
    return std::nullopt;
  return SmallWindows{down.extent, across.extent, channels};
}

std::optional<StripSteps> AsStripSteps(const Program& program,
                                       absl::Span<const Step* const> steps,
                                       absl::Span<const int> uses) {
  if (steps.size() < 3 || !IsPlainProduct(program, steps) ||
      steps[1]->As<MoveStep>() == nullptr ||
      steps[2]->As<WindowStep>() == nullptr)
    return std::nullopt;
  // Whether strips fit can depend on the batch, and their bits are a plain
  // product's.
  if (AsSmallWindows(program, *steps[0])) return std::nullopt;
  StripSteps found{steps[0], steps[2], nullptr, 3};
  const auto is_private = [&](TensorId tensor, int users) {
    return program.tensors[tensor].home == Program::Home::kTemporary &&
           uses[tensor] == users;
  };
  const Operand& padded = found.expand->outputs[0];
  const Operand& windows = found.window->inputs[kRows];
  const auto [taps, channels, finish] = *found.window->As<WindowStep>();
  if (steps[1]->outputs[0].tensor != padded.tensor ||
      windows.tensor != padded.tensor || !is_private(padded.tensor, 3) ||
      found.expand->As<MatMulStep>()->columns != channels) {
    return std::nullopt;
  }
  const RowSplit read =
      *SplitRows(*ContiguousRows(windows.view, channels), taps);
  const auto geometry =
      FindGeometry(*ContiguousRows(padded.view, channels), read.outer,
                   read.inner, channels, program.tensors[padded.tensor].size);
  const std::optional<float> fill = FillOf(program, *steps[1]);
  const Operand& filtered = found.window->outputs[0];
  if (!geometry || !fill || StripsCommand::RowsFor(*geometry, channels) == 0 ||
      !SplitMatrices(*ContiguousRows(filtered.view, channels), 1,
                     geometry->out_width)) {
    return std::nullopt;
  }
  found.geometry = *geometry;
  found.fill = *fill;
  if (IsPlainProduct(program, steps.subspan(3)) &&
      steps[3]->inputs[kRows] == filtered && program.IsWhole(filtered) &&
      is_private(filtered.tensor, 2) &&
      steps[3]->As<MatMulStep>()->depth == channels &&
      steps[3]->inputs[kResidual].tensor != filtered.tensor) {
    found.project = steps[found.count++];
  }
  return found;
}

}  // namespace inlay
