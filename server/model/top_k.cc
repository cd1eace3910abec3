#include "server/model/top_k.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <type_traits>
#include <vector>

#include "engine/tensor/status.h"
#include "engine/tensor/strings.h"
#include "engine/tensor/types.h"

namespace inlay {
namespace {

// Triton's limit on the elements of a tensor that it will classify.
constexpr int64_t kMaxClasses = 1'000'000;

template <typename T>
auto Number(T score) {
  if constexpr (std::is_class_v<T>) {
    return static_cast<float>(score);
  } else {
    return +score;
  }
}

template <typename T>
void AppendBest(absl::Span<const T> scores, int64_t count,
                absl::Span<const std::string> labels, std::string& bytes) {
  const auto better = [&](size_t i, size_t j) {
    const auto a = Number(scores[i]);
    const auto b = Number(scores[j]);
    if (std::isnan(a) != std::isnan(b)) return std::isnan(b);
    return a > b || (!(a < b) && i < j);
  };
  // The worst of those kept is on top.
  std::vector<size_t> best;
  for (size_t i = 0; i < scores.size(); ++i) {
    if (std::ssize(best) == count) {
      if (!better(i, best.front())) continue;
      std::ranges::pop_heap(best, better);
      best.pop_back();
    }
    best.push_back(i);
    std::ranges::push_heap(best, better);
  }
  std::ranges::sort_heap(best, better);
  for (const size_t i : best) {
    std::string text = absl::StrCat(std::to_string(Number(scores[i])), ":", i);
    if (i < labels.size() && !labels[i].empty())
      absl::StrAppend(&text, ":", labels[i]);
    AppendString(text, bytes);
  }
}

int64_t ItemsOf(const Tensor& scores, bool batched) {
  return batched && !scores.shape().empty() ? scores.shape()[0] : 1;
}

}  // namespace

absl::Status CheckLabelCount(int64_t labels, int64_t classes) {
  if (labels <= classes) return absl::OkStatus();
  return Invalid(
      "the label file has ", labels, " lines, but the output has ", classes,
      " classes; remove any header, and give one line for each class");
}

int64_t TopKBytes(const Tensor& scores, bool batched, int64_t count,
                  absl::Span<const std::string> labels) {
  // A length, an index and the longest score. Scores have no exponent.
  const int64_t text = scores.type() == DataType::kFloat64 ? 352 : 80;
  size_t label = 0;
  for (const std::string& each : labels) label = std::max(label, each.size());
  const int64_t items = std::min(ItemsOf(scores, batched), kMaxClasses);
  const int64_t classes = std::min(
      {items * std::min(count, kMaxClasses), scores.size(), kMaxClasses});
  return 2 * classes * (text + static_cast<int64_t>(label));
}

absl::StatusOr<TopK> SelectTopK(const Tensor& scores, bool batched,
                                int64_t count,
                                absl::Span<const std::string> labels) {
  if (scores.type() == DataType::kString)
    return Invalid("an output of strings has no classification");
  batched &= !scores.shape().empty();
  const int64_t items = ItemsOf(scores, batched);
  const int64_t each =
      ElementCount(IntSpan(scores.shape()).subspan(batched ? 1 : 0));
  INLAY_RETURN_IF_ERROR(CheckLabelCount(std::ssize(labels), each));
  count = std::min(count, each);
  if (items * count > kMaxClasses) {
    return Invalid("the reply would have ", items * count,
                   " classes, but the limit is ", kMaxClasses);
  }
  TopK best{.shape = batched ? Shape{items, count} : Shape{count}};
  VisitType(scores.type(), [&]<typename T>(T) {
    for (int64_t at = 0; at < scores.size(); at += each)
      AppendBest(scores.values<T>().subspan(at, each), count, labels,
                 best.bytes);
  });
  return best;
}

}  // namespace inlay
