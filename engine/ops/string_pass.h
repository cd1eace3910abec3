// One pass of an interpreted operator over its first input's elements, a part
// at a time. Between parts its run may give way or be cancelled, and is charged
// for what has been made.
#ifndef ENGINE_OPS_STRING_PASS_H_
#define ENGINE_OPS_STRING_PASS_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "engine/ops/control.h"

namespace inlay {

class StringPass {
 public:
  // One is never divided, so this bounds the time of a part.
  static constexpr size_t kMaxStringBytes = 1 << 20;

  // Calls `visit` for the next few elements. After the last, it returns what
  // `finish` does.
  static absl::StatusOr<Datum> Continue(
      const Interpretation& call,
      absl::FunctionRef<absl::Status(StringPass&)> visit,
      absl::FunctionRef<absl::StatusOr<Datum>(StringPass&)> finish);

  StringPass(const Interpretation& call, Tensor input)
      : input_(std::move(input)),
        charge_(call.memory, MemoryBudget::Use::kRun) {}

  const Tensor& input() const { return input_; }
  int64_t index() const { return index_; }
  // That element of one of the inputs, which are ids of one shape.
  absl::StatusOr<absl::string_view> Text(const Interpretation& call,
                                         size_t input = 0);

  // For the operator to fill.
  std::vector<int64_t> values;
  std::vector<int64_t> counts;

 private:
  const Tensor input_;
  int64_t index_ = 0;
  int64_t text_bytes_ = 0;
  MemoryBudget::Charge charge_;
};

}  // namespace inlay

#endif  // ENGINE_OPS_STRING_PASS_H_
