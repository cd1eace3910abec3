#include "engine/exec/weight_store.h"

#include <utility>

#include "engine/tensor/status.h"

namespace inlay {

WeightId WeightStore::Add(Tensor constant) {
  weights_.push_back({constant.type(), constant.shape(), std::move(constant)});
  return static_cast<WeightId>(weights_.size()) - 1;
}

absl::StatusOr<Tensor> WeightStore::Recover(const Weight& weight) {
  if (weight.source) return *weight.source;
  INLAY_ASSIGN_OR_RETURN(Tensor source,
                         Tensor::Allocate(weight.type, weight.shape));
  Unpack(weight.forms[0].data, weight.forms[0].packing, source);
  return source;
}

absl::StatusOr<Tensor> WeightStore::Source(WeightId id) {
  const std::lock_guard lock(mutex_);
  Weight& weight = weights_[id];
  INLAY_ASSIGN_OR_RETURN(weight.source, Recover(weight));
  weight.source_in_use = true;
  return *weight.source;
}

absl::StatusOr<Tensor> WeightStore::Packed(WeightId id,
                                           const Packing& packing) {
  const std::lock_guard lock(mutex_);
  Weight& weight = weights_[id];
  for (const Form& form : weight.forms) {
    if (form.packing == packing) return form.data;
  }
  INLAY_ASSIGN_OR_RETURN(const Tensor source, Recover(weight));
  INLAY_ASSIGN_OR_RETURN(Tensor packed, Pack(source, packing));
  weight.forms.push_back({packing, packed});
  if (!weight.source_in_use) weight.source.reset();
  return packed;
}

}  // namespace inlay
