#include "engine/exec/recurrent.h"

#include <algorithm>

#include "engine/geometry/ranges.h"
#include "engine/kernels/target.h"
#include "engine/tensor/sizes.h"

namespace inlay {
namespace {

// Takes series [first, first + count) through some timesteps.
class SeriesRunner {
 public:
  SeriesRunner(const RecurrentCommand& command, const Frame& frame,
               int64_t first, int64_t count)
      : command_(command),
        frame_(frame),
        gates_width_(GateCount(command.kind) * command.width),
        first_(first),
        count_(count),
        product_(OfOwnRows(command.product)) {
    if (command.candidate) candidate_ = OfOwnRows(*command.candidate);
  }

  // They are counted in the order in which they run.
  void Run(int64_t begin, int64_t end) const {
    if (begin == 0) {
      Initialize(command_.initial_h, command_.h);
      Initialize(command_.initial_c, command_.c);
    }
    for (int64_t i = begin; i < end; ++i)
      RunTimestep(command_.backwards ? command_.timesteps - 1 - i : i, i);
  }

 private:
  MatMulCommand OfOwnRows(MatMulCommand product) const {
    for (View* starts :
         {&product.groups[0].in.view, &product.groups[0].out.view}) {
      *starts = View(starts->At(first_)).Append(count_, starts->inner().stride);
    }
    return product;
  }

  // Null if the operand is absent.
  template <typename T = float>
  T* Row(const Access& operand, int64_t row, int64_t width) const {
    if (operand.buffer == kNoBuffer) return nullptr;
    return frame_.data<T>(operand.buffer) + operand.view.offset() + row * width;
  }

  void Initialize(const Access& initial, const Access& state) const {
    const int64_t width = command_.width;
    if (const float* from = Row(initial, first_, width))
      std::copy_n(from, count_ * width, Row(state, first_, width));
  }

  CellRow RowOf(int64_t timestep, int64_t series) const {
    const int64_t width = command_.width;
    const int64_t row = timestep * command_.batch + series;
    return {.width = width,
            .inputs = Row(command_.inputs, row, gates_width_),
            .sums = Row(command_.sums, series, gates_width_),
            .bias = frame_.First(command_.bias),
            .h = Row(command_.h, series, width),
            .c = Row(command_.c, series, width),
            .out = Row(command_.out, row, width)};
  }

  void RunTimestep(int64_t timestep, int64_t pass) const {
    ExecuteTogether({{&product_, frame_}}, pass);
    if (candidate_) {
      for (int64_t series = first_; series < first_ + count_; ++series)
        ResetState(RowOf(timestep, series));
      ExecuteTogether({{&*candidate_, frame_}}, pass);
    }
    const bool* going = Row<bool>(command_.mask, timestep, command_.batch);
    const auto update = [&](int64_t begin, int64_t end) {
      for (int64_t series = first_ + begin; series < first_ + end; ++series) {
        const CellRow row = RowOf(timestep, series);
        if (going == nullptr || going[series]) {
          UpdateCell(command_.kind, row);
        } else {
          std::fill_n(row.out, row.width, 0.0F);
        }
      }
    };
    // A gate's value takes about half a nanosecond.
    frame_.Divide(count_, count_ * gates_width_ / 2, update);
  }

  const RecurrentCommand& command_;
  const Frame frame_;
  const int64_t gates_width_;
  const int64_t first_;
  const int64_t count_;
  const MatMulCommand product_;
  std::optional<MatMulCommand> candidate_;
};

}  // namespace

// It can pause only between timesteps. So the series go through in blocks, of
// which a timestep takes about a millisecond, if that still reuses the weights.
void Execute(const RecurrentHandle& command, const Frame& frame) {
  constexpr int64_t kLeastBlockSeries = 48;
  constexpr int64_t kTimestepNanoseconds = 200;  // However narrow it is.
  const int64_t timesteps = command->timesteps;
  const int64_t series_nanoseconds =
      GateCount(command->kind) * command->width *
      (1 + command->width / kMultipliesPerNanosecond);
  const int64_t block =
      std::max(kLeastBlockSeries, 1'000'000 / series_nanoseconds);
  const auto work = [&](int64_t begin, int64_t end) {
    ForEachLine(timesteps, begin, end,
                [&](int64_t line, int64_t from, int64_t to) {
                  const int64_t first = line * block;
                  SeriesRunner(*command, frame.WithoutPauses(), first,
                               std::min(block, command->batch - first))
                      .Run(from, to);
                });
  };
  frame.DivideInOrder(
      CeilDiv(command->batch, block) * timesteps,
      timesteps * (kTimestepNanoseconds + command->batch * series_nanoseconds),
      work);
}

}  // namespace inlay
