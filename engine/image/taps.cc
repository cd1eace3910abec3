#include "engine/image/taps.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "engine/kernels/blend.h"

namespace inlay::image {
namespace {

double Sinc(double x) {
  return x == 0 ? 1 : std::sin(std::numbers::pi * x) / (std::numbers::pi * x);
}

// How far from its centre a filter reaches, before it is stretched.
double Reach(Filter filter) {
  constexpr double kReaches[] = {0, 3, 1, 2, 0.5, 1};
  return kReaches[static_cast<int>(filter)];
}

double WeightAt(Filter filter, double x) {
  if (filter == Filter::kBox) return x > -0.5 && x <= 0.5 ? 1 : 0;
  if (std::abs(x) >= Reach(filter)) return 0;
  if (filter == Filter::kBilinear) return 1 - std::abs(x);
  if (filter == Filter::kBicubic) return CubicWeight(x, -0.5);
  if (filter == Filter::kLanczos) return Sinc(x) * Sinc(x / 3);
  return Sinc(x) * (0.54F + 0.46F * std::cos(std::numbers::pi * x));
}

double ScaleOf(const Axis& axis) {
  return static_cast<double>(axis.source) / static_cast<double>(axis.resized);
}

// In shrinking, a filter is stretched so that every source pixel counts.
double StretchOf(const Axis& axis) { return std::max(ScaleOf(axis), 1.0); }

// Gives the weights of one resized pixel, and returns its first source pixel.
int64_t Weigh(const Axis& axis, Filter filter, int64_t pixel,
              std::vector<double>& weights) {
  const double centre = (static_cast<double>(pixel) + 0.5) * ScaleOf(axis);
  const double reach = Reach(filter) * StretchOf(axis);
  const auto nearest_edge = [&](double place) {
    return std::clamp<int64_t>(static_cast<int64_t>(std::floor(place + 0.5)), 0,
                               axis.source);
  };
  const int64_t first = nearest_edge(centre - reach);
  for (int64_t i = first; i < nearest_edge(centre + reach); ++i) {
    weights.push_back(WeightAt(filter, (static_cast<double>(i) - centre + 0.5) *
                                           (1 / StretchOf(axis))));
  }
  return first;
}

}  // namespace

int64_t Taps::MostInRun(const Axis& axis, Filter filter) {
  return std::min(
      axis.source,
      static_cast<int64_t>(2 * Reach(filter) * StretchOf(axis)) + 2);
}

int64_t Taps::BytesFor(const Axis& axis, Filter filter) {
  return axis.kept *
         static_cast<int64_t>(sizeof(Run) +
                              MostInRun(axis, filter) * sizeof(int32_t));
}

Taps::Taps(const Axis& axis, Filter filter) {
  weights_.reserve(axis.kept * MostInRun(axis, filter));
  const int64_t start = (axis.resized - axis.kept) >> 1;  // It rounds down.
  // Pillow finds nearest pixels by adding up steps, whose rounding decides
  // ties.
  double nearest = ScaleOf(axis) / 2;
  for (int64_t i = 0; filter == Filter::kNearest && i < start; ++i)
    nearest += ScaleOf(axis);

  std::vector<double> weights;
  int64_t first = 0;
  for (int64_t pixel = start; pixel < start + axis.kept; ++pixel) {
    weights.clear();
    if (pixel < 0 || pixel >= axis.resized) {
      first = pixel < 0 ? 0 : axis.source;
    } else if (filter == Filter::kNearest) {
      first = std::min(static_cast<int64_t>(nearest), axis.source - 1);
      nearest += ScaleOf(axis);
      weights = {1};
    } else {
      first = Weigh(axis, filter, pixel, weights);
    }
    const double sum = std::accumulate(weights.begin(), weights.end(), 0.0);
    if (axis.is_flipped) {
      std::ranges::reverse(weights);
      first = axis.source - first - std::ssize(weights);
    }
    for (const double weight : weights) {
      weights_.push_back(static_cast<int32_t>(
          std::lround(sum != 0 ? std::ldexp(weight / sum, kBlendBits) : 0)));
    }
    runs_.push_back({first, absl::MakeSpan(weights_).last(weights.size())});
  }
  if (axis.is_flipped) std::ranges::reverse(runs_);
  begin_ = runs_.front().first;
  for (Run& run : runs_) run.first -= begin_;
  length_ = runs_.back().first + std::ssize(runs_.back().weights);
}

}  // namespace inlay::image
