// Shows that the ThreadSanitizer build can see inside commands.
#include <gtest/gtest.h>

#include <cstdlib>
#include <vector>

#include "tests/engine/net.h"

namespace inlay {
namespace {

// Negates a tensor on two threads, and exits. Each reads and writes a half. If
// the output overlaps the input, one writes where the other reads.
void NegateAndExit(bool overlap) {
  constexpr int64_t kCount = 1 << 20;
  Runtime runtime({.threads = 2});
  Net net;
  const auto session =
      net.Output(net.Add("Neg", {net.Input()})).Load(runtime).value();
  std::vector<float> memory(2 * kCount);
  const Tensor input = Tensor::Wrap(DataType::kFloat32, {kCount}, memory.data(),
                                    kCount * sizeof(float))
                           .value();
  RunOptions options;
  options.allocate_output = [&](int, size_t) {
    return &memory[overlap ? kCount / 2 : kCount];
  };
  // Many times, since a thread that starts late finds its half already done.
  for (int i = 0; i < 20; ++i) {
    if (!session->Run(Named({input}), options).ok()) std::abort();
  }
  std::exit(EXIT_SUCCESS);
}

TEST(PlantedRaceDeathTest, IsReported) {
#ifndef __SANITIZE_THREAD__
  GTEST_SKIP() << "only ThreadSanitizer can see it";
#endif
  constexpr int kSanitizerExitCode = 66;
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  // For the child, which would take minutes to weigh a race at every address.
  setenv("TSAN_OPTIONS", "halt_on_error=1", /*overwrite=*/1);
  EXPECT_EXIT(NegateAndExit(false), testing::ExitedWithCode(EXIT_SUCCESS), "");
  EXPECT_EXIT(NegateAndExit(true), testing::ExitedWithCode(kSanitizerExitCode),
              "ThreadSanitizer: data race.*ParallelFor");
}

}  // namespace
}  // namespace inlay
