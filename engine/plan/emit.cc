#include <algorithm>
#include <utility>
#include <vector>

#include "engine/exec/packing.h"
#include "engine/geometry/cursor.h"
#include "engine/plan/fit.h"
#include "engine/plan/images.h"
#include "engine/plan/passes.h"
#include "engine/plan/placement.h"
#include "engine/tensor/status.h"

namespace inlay {
namespace {

using Home = Program::Home;

Epilogue EpilogueOf(const Finish& finish) {
  Epilogue epilogue = finish.arithmetic;
  if (finish.activation) {
    epilogue.activation = FindElementKernel(
        *finish.activation, DataType::kFloat32, DataType::kFloat32);
  }
  return epilogue;
}

// Every operand fits its kernel by now, so the views split as they are asked
// to.
class Emitter {
 public:
  Emitter(const Program& program, WeightStore* weights)
      : program_(program),
        weights_(weights),
        buffers_(program.tensors.size(), kNoBuffer) {}

  absl::StatusOr<Plan> Run() && {
    std::vector<const Step*> steps;
    for (const Step& step : program_.steps) {
      if (!step.removed()) steps.push_back(&step);
    }
    const std::vector<int> uses = CountUses(steps);
    plan_.commands.reserve(steps.size());
    plan_.origins.reserve(steps.size());
    for (absl::Span<const Step* const> rest = steps; !rest.empty();) {
      const std::optional<StripSteps> strips =
          AsStripSteps(program_, rest, uses);
      if (strips) {
        AddStrips(*strips);
      } else if (!AddWinograd(*rest[0])) {
        std::visit([&](const auto& op) { Add(op, *rest[0]); }, rest[0]->op);
      }
      rest.remove_prefix(strips ? strips->count : 1);
    }
    INLAY_RETURN_IF_ERROR(status_);

    const Placement placement = Place(lifetimes_);
    for (auto& [kind, where] : plan_.buffers) {
      if (kind == Plan::Site::kArena) where = placement.offsets[where];
    }
    plan_.arena_bytes = placement.arena_bytes;
    plan_.peak_live_bytes = placement.peak_live_bytes;
    plan_.outputs = program_.outputs;
    CountPackedWork();
    return std::move(plan_);
  }

 private:
  // By tensor, the steps that touch it.
  std::vector<int> CountUses(absl::Span<const Step* const> steps) const {
    std::vector<int> uses(program_.tensors.size());
    std::vector<const Step*> last(uses.size());
    for (const Step* step : steps) {
      const auto count = [&](const Operand& operand) {
        if (operand.present() &&
            std::exchange(last[operand.tensor], step) != step)
          ++uses[operand.tensor];
      };
      std::ranges::for_each(step->inputs, count);
      std::ranges::for_each(step->outputs, count);
    }
    return uses;
  }

  void CountPackedWork() {
    for (const Command& command : plan_.commands) {
      const auto* product = std::get_if<MatMulCommand>(&command);
      if (product == nullptr || !product->packed) continue;
      const auto weights = static_cast<double>(product->batch * product->depth *
                                               product->columns);
      plan_.packed_weights += weights;
      plan_.packed_multiplies += weights * static_cast<double>(product->rows());
    }
  }

  Precision precision() const {
    return weights_ != nullptr ? weights_->precision() : Precision::kFloat32;
  }

  DataType TypeOf(const Operand& operand) const {
    return program_.tensors[operand.tensor].type;
  }

  BufferId AddBuffer(Plan::Site::Kind kind, int64_t where) {
    plan_.buffers.push_back({kind, where});
    return static_cast<BufferId>(plan_.buffers.size()) - 1;
  }

  BufferId AddConstant(absl::StatusOr<Tensor> constant) {
    status_.Update(constant.status());
    plan_.constants.push_back(constant.ok() ? *std::move(constant) : Tensor());
    return AddBuffer(Plan::Site::kConstant, std::ssize(plan_.constants) - 1);
  }

  BufferId NewBuffer(const Program::TensorInfo& tensor) {
    const int64_t bytes = tensor.size * SizeOf(tensor.type);
    switch (tensor.home) {
      case Home::kTemporary:
        lifetimes_.push_back({bytes, current_, current_});
        return AddBuffer(Plan::Site::kArena, std::ssize(lifetimes_) - 1);
      case Home::kInput:
        return AddBuffer(Plan::Site::kInput, tensor.index);
      case Home::kOutput:
        return AddBuffer(Plan::Site::kOutput, tensor.index);
      case Home::kConstant:
        plan_.own_constant_bytes += bytes;
        break;
      case Home::kWeight:
        if (tensor.constant == nullptr)
          return AddConstant(weights_->Source(tensor.index));
    }
    return AddConstant(*tensor.constant);
  }

  // Also keeps the buffer alive through the current command.
  BufferId Use(const Operand& operand) {
    if (!operand.present() ||
        std::ranges::count(unstored_, operand.tensor) != 0)
      return kNoBuffer;
    BufferId& buffer = buffers_[operand.tensor];
    if (buffer == kNoBuffer)
      buffer = NewBuffer(program_.tensors[operand.tensor]);
    const auto [kind, where] = plan_.buffers[buffer];
    if (kind == Plan::Site::kArena) lifetimes_[where].last = current_;
    return buffer;
  }

  Access Whole(const Operand& operand) { return {Use(operand), operand.view}; }

  Access RowStarts(const Operand& operand, int64_t length) {
    if (!operand.present()) return {};
    return {Use(operand), SplitRows(operand.view, length)->outer};
  }

  template <typename Specific>
  void Push(Specific&& command, const Step& step,
            const char* reason = nullptr) {
    plan_.commands.emplace_back(std::forward<Specific>(command));
    plan_.origins.push_back({step.node, reason});
    ++current_;
  }

  void Add(std::monostate /*removed*/, const Step& /*step*/) {}

  void Add(const MoveStep& move, const Step& step) {
    std::vector<Region> regions;
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      regions.push_back(
          {Use(step.inputs[i]), step.inputs[i].view, step.outputs[i].view});
    }
    const Operand& output = step.outputs[0];
    Push(MakeRaster(SizeOf(TypeOf(output)), regions, Use(output)), step,
         move.reason);
  }

  void Add(const MapStep& map, const Step& step) {
    absl::InlinedVector<MapInput, kMaxMapInputs> inputs;
    for (const Operand& input : step.inputs) {
      inputs.push_back({Use(input), TypeOf(input), &input.view});
    }
    Push(MakeMap(map.program, inputs, Whole(step.outputs[0])), step);
  }

  void Add(const ReduceStep& reduce, const Step& step) {
    const Operand& input = step.inputs[0];
    RowSplit split = *SplitRows(input.view, reduce.length);
    Push(ReduceCommand{reduce.op,
                       TypeOf(input),
                       {Use(input), std::move(split.outer)},
                       std::move(split.inner),
                       Whole(step.outputs[0])},
         step);
  }

  void Add(const NormalizeStep& normalize, const Step& step) {
    Push(NormalizeCommand{normalize.op, normalize.length, normalize.epsilon,
                          RowStarts(step.inputs[NormalizeStep::kIn],
                                    normalize.length),
                          Whole(step.inputs[NormalizeStep::kScale]),
                          Whole(step.inputs[NormalizeStep::kBias]),
                          RowStarts(step.outputs[0], normalize.length)},
         step);
  }

  RowGroup GroupOf(const MatMulStep& product, const Step& step) {
    return {RowStarts(step.inputs[kRows], product.depth),
            RowStarts(step.inputs[kResidual], product.columns),
            RowStarts(step.outputs[0], product.columns)};
  }

  // It does not depend on the number of rows, so that all lengths round alike.
  Arithmetic ArithmeticOf(const Step& step) const {
    // A longer row of bytes could overflow its sum.
    constexpr int64_t kMostDepth = 1 << 16;
    const MatMulStep& product = *step.As<MatMulStep>();
    if (product.finish.landing) return Arithmetic::kIntegers;
    // Below this, preparing the rows costs more than the product saves.
    const int64_t least = precision() == Precision::kInt8 ? 32 : 16;
    if (precision() == Precision::kFloat32 ||
        std::min(product.depth, product.columns) < least ||
        product.depth > kMostDepth ||
        !IsWholeWeight(program_, step.inputs[kWeights]))
      return Arithmetic::kFloat32;
    return precision() == Precision::kInt8 ? Arithmetic::kInt8
                                           : Arithmetic::kBFloat16;
  }

  DepthBlocks BlocksOf(const Step& step) const {
    return MakeDepthBlocks(
        SplitRows(step.inputs[kRows].view, step.As<MatMulStep>()->depth)->inner,
        ArithmeticOf(step) != Arithmetic::kFloat32);
  }

  // For a step on bytes.
  std::shared_ptr<const Narrowing> NarrowingOf(const Step& step,
                                               const Landing& landing,
                                               int64_t columns) {
    const auto per_column = [&](WeightedInput input) -> Narrowing::Columns {
      const Operand& operand = step.inputs[input];
      return {RowStarts(operand, columns),
              operand.view.inner().stride == 0 && columns > 1};
    };
    return std::make_shared<Narrowing>(Narrowing{
        Arithmetic::kIntegers, TypeOf(step.inputs[kRows]),
        TypeOf(step.inputs[kWeights]), landing, per_column(kWeightZero),
        per_column(kSumBias), per_column(kColumnScale),
        Whole(step.inputs[kRowZero]), Whole(step.inputs[kRowScale])});
  }

  void Add(const MatMulStep& product, const Step& step) {
    // Parts of one product share a command, and so one pass over the weights.
    auto* last = step.continues
                     ? std::get_if<MatMulCommand>(&plan_.commands.back())
                     : nullptr;
    if (last == nullptr || last->blocks != BlocksOf(step))
      return Push(MakeProduct(step), step);
    --current_;
    last->groups.push_back(GroupOf(product, step));
    ++current_;
  }

  MatMulCommand MakeProduct(const Step& step) {
    const Arithmetic arithmetic = ArithmeticOf(step);
    const MatMulStep& product = *step.As<MatMulStep>();
    const auto [batch, depth, columns, finish] = product;
    MatMulCommand command{.batch = batch,
                          .depth = depth,
                          .columns = columns,
                          .blocks = BlocksOf(step),
                          .bias = RowStarts(step.inputs[kBias], columns),
                          .epilogue = EpilogueOf(finish)};
    command.groups.push_back(GroupOf(product, step));
    if (finish.landing) {
      command.narrowing = NarrowingOf(step, *finish.landing, columns);
    } else if (arithmetic != Arithmetic::kFloat32) {
      command.narrowing = std::make_shared<Narrowing>(Narrowing{arithmetic});
    }
    const Operand& weights = step.inputs[kWeights];
    command.packed = IsWholeWeight(program_, weights);
    if (command.packed) {
      command.matrices = {
          AddConstant(weights_->Packed(
              program_.tensors[weights.tensor].index,
              {weights.view, depth, columns, false, arithmetic})),
          View().Append(batch, PackedMatrixSize(depth, columns, arithmetic))};
    } else {
      Matrices matrices = *SplitMatrices(weights.view, depth, columns);
      command.matrices = {Use(weights), std::move(matrices.starts)};
      command.matrix_strides = {matrices.row, matrices.column};
    }
    return command;
  }

  bool AddWinograd(const Step& step) {
    const auto* product = step.As<MatMulStep>();
    const auto windows =
        product != nullptr && ArithmeticOf(step) != Arithmetic::kInt8
            ? AsSmallWindows(program_, step)
            : std::nullopt;
    if (!windows) return false;
    const auto [height, width, channels] = *windows;
    const RowGroup group = GroupOf(*product, step);
    const auto out = Images::Of(group.out, height, width);
    const auto residual = Images::Of(group.residual, height, width);
    if (!out || !residual) return false;
    const Operand& weights = step.inputs[kWeights];
    const BufferId points = AddConstant(weights_->Packed(
        program_.tensors[weights.tensor].index,
        {weights.view, product->depth, product->columns, /*winograd=*/true}));
    Push(WinogradCommand{height, width, channels, product->columns,
                         *Images::Of(group.in, height, width), *residual, *out,
                         points, Whole(step.inputs[kBias]),
                         EpilogueOf(product->finish)},
         step);
    return true;
  }

  void AddStrips(const StripSteps& steps) {
    unstored_ = {
        steps.expand->outputs[0].tensor,
        steps.project != nullptr ? steps.window->outputs[0].tensor : kNoTensor};
    StripsCommand command{steps.geometry, steps.fill,
                          MakeProduct(*steps.expand),
                          MakeWindow(*steps.window)};
    if (steps.project != nullptr) command.project = MakeProduct(*steps.project);
    Push(std::make_shared<const StripsCommand>(std::move(command)),
         *steps.window);
  }

  void Add(const AttentionStep& attention, const Step& step) {
    const auto [queries, depth, keys, width, scale, zeroes_nan] = attention;
    const auto input = [&](size_t i) -> AttentionCommand::Operand {
      if (i >= step.inputs.size()) return {};
      const auto [rows, columns] = attention.SidesOf(i);
      return {Use(step.inputs[i]),
              *SplitMatrices(step.inputs[i].view, rows, columns)};
    };
    using enum AttentionStep::Input;
    Push(AttentionCommand{queries,
                          depth,
                          keys,
                          width,
                          scale,
                          zeroes_nan,
                          precision() == Precision::kBFloat16,
                          input(kQueries),
                          input(kKeys),
                          input(kValues),
                          {input(kAddends), input(kAddends + 1)},
                          {Use(step.outputs[0]),
                           *SplitMatrices(step.outputs[0].view, queries,
                                          width)}},
         step);
  }

  void Add(const WindowStep& /*window*/, const Step& step) {
    Push(MakeWindow(step), step);
  }

  WindowCommand MakeWindow(const Step& step) {
    const WindowStep& window = *step.As<WindowStep>();
    const Access taps = RowStarts(step.inputs[kRows], window.channels);
    RowSplit pixels = *SplitRows(taps.view, window.taps);
    WindowCommand command{window.channels,
                          {},
                          EpilogueOf(window.finish),
                          {taps.buffer, std::move(pixels.outer)},
                          Whole(step.inputs[kWeights]),
                          Whole(step.inputs[kBias]),
                          RowStarts(step.outputs[0], window.channels)};
    if (const auto& landing = window.finish.landing)
      command.narrowing = NarrowingOf(step, *landing, window.channels);
    Cursor tap(pixels.inner);
    do {
      command.taps.push_back(tap.offset());
    } while (tap.Next());
    return command;
  }

  void Add(const IndexStep& gather, const Step& step) {
    const Operand& data = step.inputs[IndexStep::kData];
    const Access slices = RowStarts(data, gather.slice);
    RowSplit choices = *SplitRows(slices.view, gather.extent);
    Push(IndexCommand{SizeOf(TypeOf(data)),
                      choices.inner.inner(),
                      gather.slice,
                      {slices.buffer, std::move(choices.outer)},
                      Whole(step.inputs[IndexStep::kIndices]),
                      RowStarts(step.outputs[0], gather.slice)},
         step);
  }

  void Add(const CallStep& call, const Step& step) {
    CallCommand command{call.routine};
    const auto size = [&](const Operand& operand) {
      return operand.present() ? SizeOf(TypeOf(operand)) : 0;
    };
    for (const Operand& input : step.inputs) {
      command.inputs.push_back({Use(input), input.view.offset() * size(input)});
    }
    for (const Operand& output : step.outputs) {
      command.outputs.push_back(
          {Use(output), output.view.offset() * size(output)});
      command.output_bytes += output.view.size() * size(output);
    }
    Push(std::move(command), step);
  }

  const Program& program_;
  WeightStore* weights_;
  std::vector<BufferId> buffers_;  // By tensor.
  std::vector<Lifetime> lifetimes_;
  std::array<TensorId, 2> unstored_ = {kNoTensor,
                                       kNoTensor};  // The latest strips' own.
  int current_ = 0;                                 // The command being made.
  Plan plan_;
  absl::Status status_;
};

}  // namespace

absl::StatusOr<Plan> Emit(const Program& program, WeightStore* weights) {
  return Emitter(program, weights).Run();
}

}  // namespace inlay
