#include <algorithm>
#include <utility>
#include <vector>

#include "engine/geometry/cursor.h"
#include "engine/passes/fit.h"
#include "engine/passes/passes.h"
#include "engine/passes/placement.h"
#include "engine/tensor/status.h"
#include "engine/weights/packing.h"

namespace inlay {
namespace {

using Home = Program::Home;

// Every operand fits its kernel by now, so the views split as they are asked
// to.
class Emitter {
 public:
  Emitter(const Program& program, WeightStore* weights)
      : program_(program),
        weights_(weights),
        buffers_(program.tensors.size(), kNoBuffer) {}

  absl::StatusOr<Plan> Run() && {
    const auto count =
        std::ranges::count(program_.steps, false, &Step::removed);
    plan_.commands.reserve(count);
    plan_.origins.reserve(count);
    for (const Step& step : program_.steps)
      std::visit([&](const auto& op) { Add(op, step); }, step.op);
    INLAY_RETURN_IF_ERROR(status_);

    const Placement placement = Place(lifetimes_);
    for (auto& [kind, where] : plan_.buffers) {
      if (kind == Plan::Site::kArena) where = placement.offsets[where];
    }
    plan_.arena_bytes = placement.arena_bytes;
    plan_.peak_live_bytes = placement.peak_live_bytes;
    for (const auto& [type, shape] : program_.outputs)
      plan_.outputs.push_back({type, shape});
    CountPackedWork();
    return std::move(plan_);
  }

 private:
  void CountPackedWork() {
    for (const Command& command : plan_.commands) {
      // Runs cannot share these, so they count only against batching.
      if (const auto* layer = std::get_if<RecurrentHandle>(&command))
        plan_.packed_multiplies += static_cast<double>((*layer)->multiplies());
      if (const auto* call = std::get_if<CallCommand>(&command))
        plan_.call_rows =
            std::max(plan_.call_rows, call->routine->by_rows.rows);
      const auto* product = std::get_if<MatMulCommand>(&command);
      if (product == nullptr || !product->packed) continue;
      const auto weights = static_cast<double>(product->batch * product->depth *
                                               product->columns);
      plan_.packed_weights += weights;
      plan_.packed_multiplies += weights * static_cast<double>(product->rows());
    }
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
      case Home::kScratch:
        return kNoBuffer;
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
    if (!operand.present()) return kNoBuffer;
    BufferId& buffer = buffers_[operand.tensor];
    if (buffer == kNoBuffer)
      buffer = NewBuffer(program_.tensors[operand.tensor]);
    if (buffer == kNoBuffer) return kNoBuffer;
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

  RowGroup GroupOf(const Step& step, int64_t depth, int64_t columns) {
    return {.in = RowStarts(step.inputs[kRows], depth),
            .residual = RowStarts(step.inputs[kResidual], columns),
            .out = RowStarts(step.outputs[0], columns)};
  }

  static DepthBlocks BlocksOf(const MatMulStep& product, const Step& step) {
    return MakeDepthBlocks(
        SplitRows(step.inputs[kRows].view, product.depth)->inner,
        product.blocking.depth);
  }

  // Null unless the step is of NumberFormat::kInt8.
  std::shared_ptr<const QuantizationOperands> QuantizationOf(const Step& step,
                                                             int64_t columns) {
    if (!IsInt8(step)) return nullptr;
    const auto per_column =
        [&](WeightedInput input) -> QuantizationOperands::PerColumnAccess {
      const Operand& operand = step.inputs[input];
      return {RowStarts(operand, columns),
              operand.view.inner().stride == 0 && columns > 1};
    };
    return std::make_shared<QuantizationOperands>(
        QuantizationOperands{.row_type = TypeOf(step.inputs[kRows]),
                             .weight_type = TypeOf(step.inputs[kWeights]),
                             .weight_zero = per_column(kWeightZero),
                             .sum_bias = per_column(kSumBias),
                             .scale = per_column(kColumnScale),
                             .row_zero = Whole(step.inputs[kRowZero]),
                             .row_scale = Whole(step.inputs[kRowScale])});
  }

  BufferId AddPacked(const Operand& weights, const PackedLayout& layout) {
    return AddConstant(
        weights_->Packed(program_.tensors[weights.tensor].index, layout));
  }

  void Add(const MatMulStep& product, const Step& step) {
    // Parts of one product share a command, and so one pass over the weights.
    auto* last = step.continues
                     ? std::get_if<MatMulCommand>(&plan_.commands.back())
                     : nullptr;
    if (last == nullptr || last->blocks != BlocksOf(product, step))
      return Push(MakeProduct(step), step);
    --current_;
    last->groups.push_back(GroupOf(step, product.depth, product.columns));
    ++current_;
  }

  MatMulCommand MakeProduct(const Step& step) {
    const MatMulStep& product = *step.As<MatMulStep>();
    const int64_t depth = product.depth;
    const int64_t columns = product.columns;
    const Operand& weights = step.inputs[kWeights];
    const PackingTime packing = PackingTimeOf(program_, step);
    MatMulCommand command{.kernel = product.kernel,
                          .blocking = product.blocking,
                          .batch = product.batch,
                          .depth = depth,
                          .columns = columns,
                          .blocks = BlocksOf(product, step),
                          .packed = packing != PackingTime::kOnEachRun,
                          .bias = RowStarts(step.inputs[kBias], columns),
                          .epilogue = product.epilogue};
    command.groups.push_back(GroupOf(step, depth, columns));
    command.quantization = QuantizationOf(step, columns);
    if (packing == PackingTime::kAtLoad) {
      command.matrices = {Use(weights), View(weights.view.offset())};
    } else if (packing == PackingTime::kWhilePlanning) {
      command.matrices = {
          AddPacked(weights, {.view = weights.view,
                              .kernel = product.kernel,
                              .depth = depth,
                              .columns = columns}),
          View().Append(product.batch,
                        product.kernel->PackedBytes(depth, columns))};
    } else {
      Matrices matrices = *SplitMatrices(weights.view, depth, columns);
      command.matrices = {Use(weights), std::move(matrices.starts)};
      command.matrix_strides = {matrices.row, matrices.column};
    }
    return command;
  }

  void Add(const WinogradStep& winograd, const Step& step) {
    const int64_t depth = 9 * winograd.channels;
    const RowGroup group = GroupOf(step, depth, winograd.filters);
    const auto images = [&](const Access& starts) {
      return *Images::Of(starts, winograd.height, winograd.width);
    };
    const Operand& weights = step.inputs[kWeights];
    Push(WinogradCommand{.kernel = winograd.kernel,
                         .block_tiles = winograd.block_tiles,
                         .height = winograd.height,
                         .width = winograd.width,
                         .channels = winograd.channels,
                         .filters = winograd.filters,
                         .in = images(group.in),
                         .residual = images(group.residual),
                         .out = images(group.out),
                         .weights =
                             AddPacked(weights, {.view = weights.view,
                                                 .kernel = winograd.kernel,
                                                 .depth = depth,
                                                 .columns = winograd.filters,
                                                 .winograd = true}),
                         .bias = Whole(step.inputs[kBias]),
                         .epilogue = winograd.epilogue},
         step);
  }

  void Add(const FusedBlockStep& block, const Step& step) {
    FusedBlockCommand command{.image = block.image,
                              .fill = block.fill,
                              .tile_rows = block.tile_rows,
                              .expand = MakeProduct(block.parts[0]),
                              .window = MakeWindow(block.parts[1])};
    if (block.parts.size() > 2) command.project = MakeProduct(block.parts[2]);
    Push(std::make_shared<const FusedBlockCommand>(std::move(command)), step);
  }

  void Add(const AttentionStep& attention, const Step& step) {
    const auto input = [&](size_t i) -> AttentionCommand::Operand {
      if (i >= step.inputs.size()) return {};
      const auto [rows, columns] = attention.SidesOf(i);
      return {Use(step.inputs[i]),
              *SplitMatrices(step.inputs[i].view, rows, columns)};
    };
    using enum AttentionStep::Input;
    const Operand& out = step.outputs[0];
    Push(AttentionCommand{.queries = attention.queries,
                          .depth = attention.depth,
                          .keys = attention.keys,
                          .width = attention.width,
                          .scale = attention.scale,
                          .zeroes_nan = attention.zeroes_nan,
                          .format = attention.format,
                          .q = input(kQueries),
                          .k = input(kKeys),
                          .v = input(kValues),
                          .biases = {input(kBiases), input(kBiases + 1)},
                          .out = {Use(out),
                                  *SplitMatrices(out.view, attention.queries,
                                                 attention.width)}},
         step);
  }

  void Add(const WindowStep& /*window*/, const Step& step) {
    Push(MakeWindow(step), step);
  }

  WindowCommand MakeWindow(const Step& step) {
    const WindowStep& window = *step.As<WindowStep>();
    const Access taps = RowStarts(step.inputs[kRows], window.channels);
    RowSplit pixels = *SplitRows(taps.view, window.taps);
    WindowCommand command{
        .format = window.format,
        .channels = window.channels,
        .group = window.group,
        .epilogue = window.epilogue,
        .in = {taps.buffer, std::move(pixels.outer)},
        .weights = Whole(step.inputs[kWeights]),
        .bias = Whole(step.inputs[kBias]),
        .out = RowStarts(step.outputs[0], window.channels),
        .quantization = QuantizationOf(step, window.channels)};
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

  void Add(const RecurrentStep& layer, const Step& step) {
    using Layer = RecurrentStep;
    const Operand& sums = step.outputs[Layer::kSums];
    const auto product = [&](int i, Layer::Output state, int64_t first_column) {
      const View columns(sums.view.offset() + first_column,
                         {layer.batch, layer.products[i].columns},
                         {sums.view.size() / layer.batch, 1});
      return MakeProduct({.op = layer.products[i],
                          .inputs = {step.outputs[state],
                                     step.inputs[Layer::kStateWeights + i],
                                     {},
                                     {}},
                          .outputs = {{sums.tensor, columns}}});
    };
    RecurrentCommand command{.kind = layer.kind,
                             .timesteps = layer.timesteps,
                             .batch = layer.batch,
                             .width = layer.width,
                             .backwards = layer.backwards,
                             .inputs = Whole(step.inputs[Layer::kInputs]),
                             .initial_h = Whole(step.inputs[Layer::kInitialH]),
                             .initial_c = Whole(step.inputs[Layer::kInitialC]),
                             .mask = Whole(step.inputs[Layer::kMask]),
                             .bias = Whole(step.inputs[Layer::kCandidateBias]),
                             .out = Whole(step.outputs[Layer::kOut]),
                             .h = Whole(step.outputs[Layer::kH]),
                             .c = Whole(step.outputs[Layer::kC]),
                             .sums = Whole(sums),
                             .product = product(0, Layer::kH, 0)};
    if (layer.products.size() > 1)
      command.candidate = product(1, Layer::kC, layer.products[0].columns);
    Push(std::make_shared<const RecurrentCommand>(std::move(command)), step);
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
  int current_ = 0;  // The command being made.
  Plan plan_;
  absl::Status status_;
};

}  // namespace

absl::StatusOr<Plan> Emit(const Program& program, WeightStore* weights) {
  return Emitter(program, weights).Run();
}

}  // namespace inlay
