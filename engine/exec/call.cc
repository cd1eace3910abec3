#include "engine/exec/call.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "engine/kernels/target.h"

namespace inlay {
namespace {

int64_t NanosecondsFor(int64_t count, int64_t cost) {
  // Longer than any run, and far from overflow.
  constexpr double kForever = 1e15;
  return static_cast<int64_t>(
      std::min(static_cast<double>(count) * cost, kForever));
}

class FrameBuffers final : public Buffers {
 public:
  FrameBuffers(absl::Span<const void* const> inputs,
               absl::Span<void* const> outputs, std::shared_ptr<void>& kept,
               const Frame& frame)
      : Buffers(inputs, outputs, kept), frame_(frame) {}

  void ForEach(int64_t count, int64_t cost,
               absl::FunctionRef<void(int64_t)> visit) const override {
    Share(frame_, count, cost, visit);
  }

  absl::Status InOrder(
      int64_t count, int64_t cost,
      absl::FunctionRef<absl::Status(int64_t, int64_t)> work) const override {
    absl::Status status;
    frame_.DivideInOrder(count, NanosecondsFor(count, cost),
                         [&](int64_t begin, int64_t end) {
                           if (status.ok()) status = work(begin, end);
                         });
    return status;
  }

  void ForEachInPart(int64_t count, int64_t cost,
                     absl::FunctionRef<void(int64_t)> visit) const override {
    Share(frame_.WithoutPauses(), count, cost, visit);
  }

  int threads() const override { return frame_.threads(); }
  int64_t iteration() const override { return frame_.iteration(); }
  const KvCache* kv_cache() const override { return frame_.kv_cache(); }

 private:
  static void Share(const Frame& frame, int64_t count, int64_t cost,
                    absl::FunctionRef<void(int64_t)> visit) {
    frame.Divide(count, NanosecondsFor(count, cost),
                 [&](int64_t begin, int64_t end) {
                   for (int64_t i = begin; i < end; ++i) visit(i);
                 });
  }

  const Frame& frame_;
};

}  // namespace

absl::Status Execute(const CallCommand& command, const Frame& frame) {
  absl::InlinedVector<const void*, 8> inputs;
  absl::InlinedVector<void*, 8> outputs;
  for (const auto& [buffer, offset] : command.inputs) {
    inputs.push_back(frame.data(buffer) + offset);
  }
  for (const auto& [buffer, offset] : command.outputs) {
    outputs.push_back(frame.data(buffer) + offset);
  }
  Progress* progress = frame.progress();
  std::shared_ptr<void> kept;
  if (progress != nullptr) kept = std::move(progress->kept);
  absl::Status status =
      command.routine->run(FrameBuffers(inputs, outputs, kept, frame));
  if (progress != nullptr && progress->paused())
    progress->kept = std::move(kept);
  return status;
}

bool CanShare(const RowCall& a, const RowCall& b) {
  const Routine::ByRows& first = a.command->routine->by_rows;
  const Routine::ByRows& second = b.command->routine->by_rows;
  return first.input_bytes == second.input_bytes &&
         first.run.target_type() == second.run.target_type();
}

void ExecuteTogether(absl::Span<const RowCall> calls) {
  const Routine::ByRows& shared = calls[0].command->routine->by_rows;
  std::vector<std::byte> in;
  int64_t rows = 0;
  for (const auto& [command, frame] : calls) {
    const int64_t own = command->routine->by_rows.rows;
    const std::byte* first =
        frame.data(command->inputs[0].buffer) + command->inputs[0].byte_offset;
    in.insert(in.end(), first, first + own * shared.input_bytes);
    rows += own;
  }
  std::vector<std::byte> out(rows * shared.output_bytes);
  const DenormalScope scope(Denormals::kKeep);
  shared.run(calls[0].weights(), in.data(), out.data(), rows);
  const std::byte* next = out.data();
  for (const auto& [command, frame] : calls) {
    const int64_t bytes = command->routine->by_rows.rows * shared.output_bytes;
    std::copy_n(next, bytes,
                frame.data(command->outputs[0].buffer) +
                    command->outputs[0].byte_offset);
    next += bytes;
  }
}

}  // namespace inlay
