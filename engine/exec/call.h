// Call: runs a routine.
#ifndef ENGINE_EXEC_CALL_H_
#define ENGINE_EXEC_CALL_H_

#include <cstdint>
#include <memory>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "engine/exec/frame.h"
#include "engine/kernels/routine.h"

namespace inlay {

struct CallCommand {
  struct Argument {
    BufferId buffer;
    int64_t byte_offset;
  };

  std::shared_ptr<const Routine> routine;
  absl::InlinedVector<Argument, 4> inputs;
  absl::InlinedVector<Argument, 2> outputs;
  int64_t output_bytes;
};

absl::Status Execute(const CallCommand& command, const Frame& frame);

// One request's call of a routine that works by rows.
struct RowCall {
  const std::byte* weights() const {
    return frame.data(command->inputs[1].buffer) +
           command->inputs[1].byte_offset;
  }

  const CallCommand* command;
  Frame frame;
};

// Of calls with the same weights: whether their rows are alike.
bool CanShare(const RowCall& a, const RowCall& b);
// Computes those as one. Each result has the bits that it would have alone.
void ExecuteTogether(absl::Span<const RowCall> calls);

}  // namespace inlay

#endif  // ENGINE_EXEC_CALL_H_
