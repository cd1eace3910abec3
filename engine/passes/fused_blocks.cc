#include "engine/passes/fused_blocks.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "engine/passes/fit.h"

namespace inlay {
namespace {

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

class BlockFinder {
 public:
  BlockFinder(Program& program, const CostModel& costs)
      : program_(program), costs_(costs), users_(program.tensors.size()) {
    for (Step& step : program.steps) {
      if (step.removed()) continue;
      for (const Operand& input : step.inputs) Note(step, input);
      for (const Operand& output : step.outputs) Note(step, output);
    }
  }

  // A block is found from its window.
  void TryFuse(Step& window) {
    const int64_t channels = window.As<WindowStep>()->channels;
    const Operand& windows = window.inputs[kRows];
    const Users& users = users_[windows.tensor];
    if (IsInt8(window) || !program_.IsTemporary(windows) || users.size() != 3 ||
        users[2] != &window)
      return;
    const bool fills_first = users[0]->As<MoveStep>() != nullptr;
    Step& expand = *users[fills_first ? 1 : 0];
    Step& pad = *users[fills_first ? 0 : 1];
    if (!IsPlainProduct(expand) || expand.outputs[0].tensor != windows.tensor ||
        expand.As<MatMulStep>()->columns != channels ||
        pad.As<MoveStep>() == nullptr ||
        pad.outputs[0].tensor != windows.tensor)
      return;

    const RowSplit read = *SplitRows(*ContiguousRows(windows.view, channels),
                                     window.As<WindowStep>()->taps);
    const std::optional<PaddedImage> image = FindPaddedImage(
        *ContiguousRows(expand.outputs[0].view, channels), read.outer,
        read.inner, channels, program_.tensors[windows.tensor].size);
    const std::optional<float> fill = FillOf(program_, pad);
    const Operand& filtered = window.outputs[0];
    if (!image || !fill || !costs_.FusedBlockPays(*image, channels) ||
        !SplitMatrices(*ContiguousRows(filtered.view, channels), 1,
                       image->out_width))
      return;

    Step* project = ProjectionOf(filtered, channels);
    program_.tensors[windows.tensor].home = Program::Home::kScratch;
    if (project != nullptr)
      program_.tensors[filtered.tensor].home = Program::Home::kScratch;
    FusedBlockStep block{.image = *image,
                         .fill = *fill,
                         .tile_rows = costs_.FusedBlockRows(*image, channels)};
    const int node = window.node;
    for (Step* part : {&expand, &window, project}) {
      if (part != nullptr) block.parts.push_back(std::exchange(*part, {}));
    }
    pad.Remove();
    (project != nullptr ? *project : window) = {.op = std::move(block),
                                                .node = node};
  }

 private:
  using Users = absl::InlinedVector<Step*, 3>;

  void Note(Step& step, const Operand& operand) {
    if (!operand.present()) return;
    Users& users = users_[operand.tensor];
    if (users.empty() || users.back() != &step) users.push_back(&step);
  }

  // Whether it is all of one product of floats, with packed weights.
  bool IsPlainProduct(const Step& step) const {
    const auto* product = step.As<MatMulStep>();
    const Step* next = &step + 1;
    const bool is_continued =
        next != std::to_address(program_.steps.end()) && next->continues;
    return product != nullptr && product->batch == 1 && !IsInt8(step) &&
           !step.continues && !is_continued &&
           PackingTimeOf(program_, step) == PackingTime::kWhilePlanning;
  }

  // The product that alone reads a window's results, a pixel to a row. Or null.
  Step* ProjectionOf(const Operand& filtered, int64_t channels) const {
    const Users& users = users_[filtered.tensor];
    if (!program_.IsTemporary(filtered) || !program_.IsWhole(filtered) ||
        users.size() != 2)
      return nullptr;
    Step& step = *users[1];
    const bool projects = IsPlainProduct(step) &&
                          step.inputs[kRows] == filtered &&
                          step.As<MatMulStep>()->depth == channels &&
                          step.inputs[kBias].tensor != filtered.tensor &&
                          step.inputs[kResidual].tensor != filtered.tensor;
    return projects ? &step : nullptr;
  }

  Program& program_;
  const CostModel& costs_;
  std::vector<Users> users_;  // By tensor: the steps that touch it, in order.
};

}  // namespace

void FuseBlocks(Program& program, const CostModel& costs) {
  std::optional<BlockFinder> finder;  // Most programs have no window.
  for (Step& step : program.steps) {
    if (step.As<WindowStep>() == nullptr) continue;
    if (!finder) finder.emplace(program, costs);
    finder->TryFuse(step);
  }
}

}  // namespace inlay
