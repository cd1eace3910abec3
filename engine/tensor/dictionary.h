// Within a run, a tensor of strings is an int64 tensor of their *ids*. Equal
// strings have equal ids, so plans move, compare and look them up as integers,
// and only the operators that read characters need the strings themselves.
#ifndef ENGINE_TENSOR_DICTIONARY_H_
#define ENGINE_TENSOR_DICTIONARY_H_

#include <cstdint>
#include <forward_list>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "inlay/tensor.h"

namespace inlay {

constexpr DataType TypeInRun(DataType type) {
  return type == DataType::kString ? DataType::kInt64 : type;
}

// A model has one for the strings in its file, and each run extends that. The
// empty string has the id 0. The const methods are thread-safe.
class Dictionary {
 public:
  // For one tensor.
  static constexpr int64_t kMaxStrings = 4 << 20;
  static constexpr int64_t kMaxTextBytes = 16 << 20;
  static absl::Status CheckLimits(int64_t strings, int64_t bytes);

  // `strings` is what ToTensor gave, or is empty.
  explicit Dictionary(Tensor strings = {});
  // `base` must outlive it, and gains nothing meanwhile.
  explicit Dictionary(const Dictionary* base)
      : base_(base), first_id_(base->size()) {}

  // Adds it if it is new. This refers to `text`, which must outlive it,
  int64_t IdOf(absl::string_view text);
  // and this keeps it.
  int64_t Keep(std::string text);
  void FindIds(const Tensor& strings, int64_t* ids);
  // Takes one string for each id from the front of a tensor's `bytes`.
  void FindIds(absl::string_view& bytes, absl::Span<int64_t> ids);

  absl::string_view operator[](int64_t id) const {
    return id < first_id_ ? (*base_)[id] : texts_[id - first_id_];
  }
  int64_t size() const { return first_id_ + std::ssize(texts_); }
  int64_t bytes() const;  // Roughly, and without its base's.

  // All its strings, in order.
  Tensor ToTensor() const;

 private:
  const int64_t* Find(absl::string_view text) const;

  const Dictionary* base_ = nullptr;
  int64_t first_id_ = 0;
  Tensor source_;
  std::forward_list<std::string> kept_;
  int64_t kept_bytes_ = 0;
  std::vector<absl::string_view> texts_;
  absl::flat_hash_map<absl::string_view, int64_t> ids_;
};

}  // namespace inlay

#endif  // ENGINE_TENSOR_DICTIONARY_H_
