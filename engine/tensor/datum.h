// What passes between the parts of a running model.
#ifndef ENGINE_TENSOR_DATUM_H_
#define ENGINE_TENSOR_DATUM_H_

#include <cstddef>
#include <memory>
#include <utility>
#include <variant>
#include <vector>

#include "absl/types/span.h"
#include "engine/tensor/status.h"
#include "inlay/tensor.h"

namespace inlay {

// An immutable list of tensors. It and its copies belong to one thread at a
// time.
class Sequence {
 public:
  Sequence() : Sequence(std::vector<Tensor>()) {}
  explicit Sequence(std::vector<Tensor> items)
      : size_(items.size()),
        items_(std::make_shared<std::vector<Tensor>>(std::move(items))) {}

  // Valid until a sequence is next made from this one.
  absl::Span<const Tensor> items() const { return {items_->data(), size_}; }

  // At the end these take constant time, so that a loop can build a sequence.
  Sequence Inserted(size_t position, const Tensor& item) const {
    Sequence result = position == items_->size() ? *this : Copy();
    result.items_->insert(result.At(position), item);
    ++result.size_;
    return result;
  }
  Sequence Erased(size_t position) const {
    const bool last = position + 1 == size_;
    Sequence result = last ? *this : Copy();
    if (!last) result.items_->erase(result.At(position));
    --result.size_;
    return result;
  }

 private:
  Sequence Copy() const { return Sequence({items().begin(), items().end()}); }
  std::vector<Tensor>::iterator At(size_t position) {
    return items_->begin() + static_cast<std::ptrdiff_t>(position);
  }

  size_t size_;
  // Longer sequences that were made from this one may share it.
  std::shared_ptr<std::vector<Tensor>> items_;
};

// An optional that has a value is simply that value. One that has none is
// std::monostate.
using Datum = std::variant<std::monostate, Tensor, Sequence>;

// The tensor or the sequence, or an error that says what it is instead.
template <typename T>
absl::StatusOr<const T*> Expect(const Datum& datum) {
  if (const T* value = std::get_if<T>(&datum)) return value;
  constexpr const char* kKinds[] = {"nothing", "a tensor", "a sequence"};
  return Invalid("expected ", kKinds[Datum(T()).index()], ", got ",
                 kKinds[datum.index()]);
}

}  // namespace inlay

#endif  // ENGINE_TENSOR_DATUM_H_
