#include "engine/ops/string_pass.h"

#include <utility>

#include "engine/tensor/status.h"

namespace inlay {

absl::StatusOr<Datum> StringPass::Continue(
    const Interpretation& call,
    absl::FunctionRef<absl::Status(StringPass&)> visit,
    absl::FunctionRef<absl::StatusOr<Datum>(StringPass&)> finish) {
  // Of elements and their bytes together. They take about a millisecond.
  constexpr int64_t kPartSize = 16 << 10;
  if (call.unfinished == nullptr) {
    INLAY_ASSIGN_OR_RETURN(const Tensor* input, Expect<Tensor>(call.inputs[0]));
    INLAY_RETURN_IF_ERROR(Dictionary::CheckLimits(input->size(), 0));
    call.unfinished = std::make_shared<StringPass>(call, *input);
  }
  StringPass& pass = *static_cast<StringPass*>(call.unfinished.get());
  const int64_t count = pass.input_.size();
  const int64_t end = pass.index_ + pass.text_bytes_ + kPartSize;
  for (; pass.index_ < count && pass.index_ + pass.text_bytes_ < end;
       ++pass.index_) {
    if (const absl::Status status = visit(pass); !status.ok())
      return Annotate(status, absl::StrCat("string ", pass.index_));
  }
  INLAY_RETURN_IF_ERROR(
      Dictionary::CheckLimits(std::ssize(pass.values), pass.text_bytes_));
  const auto held = static_cast<int64_t>(
      (pass.values.capacity() + pass.counts.capacity()) * sizeof(int64_t));
  INLAY_RETURN_IF_ERROR(pass.charge_.Add(held - pass.charge_.bytes()));
  if (pass.index_ < count) return Datum();
  const std::shared_ptr<void> last = std::exchange(call.unfinished, nullptr);
  return finish(pass);
}

absl::StatusOr<absl::string_view> StringPass::Text(const Interpretation& call,
                                                   size_t input) {
  const absl::string_view text =
      call.strings[std::get<Tensor>(call.inputs[input])
                       .data<int64_t>()[index_]];
  if (text.size() > kMaxStringBytes)
    return Invalid("it has ", text.size(), " bytes, but the limit is ",
                   kMaxStringBytes);
  text_bytes_ += std::ssize(text);
  return text;
}

}  // namespace inlay
