// Timing for the benchmarks that need the engine's insides.
#ifndef BENCH_TIMER_H_
#define BENCH_TIMER_H_

#include <algorithm>
#include <chrono>
#include <vector>

namespace inlay::bench {

// The mean seconds of `repeats` calls.
template <typename Work>
double Seconds(Work work, int repeats = 1) {
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < repeats; ++i) work();
  const std::chrono::duration<double> elapsed =
      std::chrono::steady_clock::now() - start;
  return elapsed.count() / repeats;
}

// `share` 0.5 is the median.
inline double Quantile(std::vector<double> samples, double share = 0.5) {
  std::ranges::sort(samples);
  return samples[static_cast<size_t>(share *
                                     static_cast<double>(samples.size() - 1))];
}

}  // namespace inlay::bench

#endif  // BENCH_TIMER_H_
