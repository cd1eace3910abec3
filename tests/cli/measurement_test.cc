#include "cli/measurement.h"
#include "engine/tensor/sizes.h"

#include <gtest/gtest.h>

#include <chrono>
#include <numeric>
#include <vector>

namespace inlay::cli {
namespace {

CommandTiming Took(int segment, int command, int ms) {
  return {segment, command, {}, std::chrono::milliseconds(ms)};
}

TEST(LatenciesTest, PercentilesAreByNearestRank) {
  std::vector<double> samples(200);
  std::iota(samples.rbegin(), samples.rend(), 1);
  const Latencies times = SummarizeLatencies(samples);
  EXPECT_EQ(times.runs, 200);
  EXPECT_EQ(times.min_ms, 1);
  EXPECT_EQ(times.p50_ms, 100);
  EXPECT_EQ(times.mean_ms, 100.5);
  EXPECT_EQ(times.p90_ms, 180);
  EXPECT_EQ(times.p99_ms, 198);
  EXPECT_EQ(times.max_ms, 200);
}

TEST(LatenciesTest, FewSamplesRoundUp) {
  const Latencies times = SummarizeLatencies({30, 10, 20});
  EXPECT_EQ(times.p50_ms, 20);
  EXPECT_EQ(times.p90_ms, 30);
}

TEST(ProfilerTest, AveragesRunsAndCountsCopiesOfAnyKind) {
  Profiler profiler({{.commands = {{.kind = "Map", .bytes_copied = 64},
                                   {.kind = "MatMul", .flops = 12'000'000}}},
                     {.commands = {{.kind = "Map", .flops = 1}}}});
  ASSERT_TRUE(
      profiler.AddRun({Took(0, 0, 1), Took(0, 1, 5), Took(1, 0, 3)}).ok());
  ASSERT_TRUE(
      profiler.AddRun({Took(0, 0, 1), Took(0, 1, 7), Took(1, 0, 3)}).ok());
  const Profile profile = profiler.Finish();

  ASSERT_EQ(profile.commands.size(), 3);
  EXPECT_DOUBLE_EQ(profile.commands[1].cost.ms, 6);
  EXPECT_DOUBLE_EQ(profile.commands[1].cost.gflop_per_second(), 2);
  EXPECT_DOUBLE_EQ(profile.copies.share, 0.1);
  ASSERT_EQ(profile.kinds.size(), 2);
  EXPECT_EQ(profile.kinds[0].kind, "MatMul");
  EXPECT_EQ(profile.kinds[1].commands, 2);
  EXPECT_DOUBLE_EQ(profile.kinds[1].cost.ms, 4);
}

TEST(ProfilerTest, RefusesARunOfAnotherPlan) {
  Profiler profiler({{.commands = {{.kind = "Map"}}}});
  EXPECT_FALSE(profiler.AddRun({Took(0, 1, 1)}).ok());
  EXPECT_FALSE(profiler.AddRun({Took(1, 0, 1)}).ok());
}

}  // namespace
}  // namespace inlay::cli
