#include "cli/measurement.h"
#include "engine/tensor/sizes.h"

#include <gtest/gtest.h>

#include <chrono>
#include <numeric>
#include <vector>

namespace inlay::cli {
namespace {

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

// Adds a run of the plan `key`, whose commands take these times.
void AddRun(Profiler& profiler, const std::string& key,
            const SegmentReport& plan, const std::vector<int>& ms) {
  profiler.CountRun();
  const auto entries = profiler.EntriesOf(nullptr, key, [&] { return plan; });
  for (size_t i = 0; i < ms.size(); ++i) {
    profiler.AddTime((*entries)[i], std::chrono::milliseconds(ms[i]));
    profiler.CountEnd((*entries)[i]);
  }
}

TEST(ProfilerTest, AveragesRunsAndCountsCopiesOfAnyKind) {
  const SegmentReport plan = {
      .commands = {{.kind = "Map", .bytes_copied = 64},
                   {.kind = "MatMul", .flops = 12'000'000},
                   {.kind = "Map", .flops = 1}}};
  Profiler profiler;
  AddRun(profiler, "plan", plan, {1, 5, 3});
  AddRun(profiler, "plan", plan, {1, 7, 3});
  const Profile profile = SummarizeProfile(profiler.totals());

  ASSERT_EQ(profile.commands.size(), 3);
  EXPECT_DOUBLE_EQ(profile.commands[1].cost.ms, 6);
  EXPECT_DOUBLE_EQ(profile.commands[1].cost.gflop_per_second(), 2);
  EXPECT_DOUBLE_EQ(profile.copies.share, 0.1);
  ASSERT_EQ(profile.kinds.size(), 2);
  EXPECT_EQ(profile.kinds[0].kind, "MatMul");
  EXPECT_EQ(profile.kinds[1].commands, 2);
  EXPECT_DOUBLE_EQ(profile.kinds[1].cost.ms, 4);
}

TEST(ProfilerTest, PlansForAnyNumberOfShapesShareTheirRows) {
  Profiler profiler;
  for (int rows = 1; rows <= 1000; ++rows) {
    const std::string size = std::to_string(rows);
    AddRun(profiler, size,
           {.commands = {{.kind = "MatMul", .detail = size, .flops = rows}}},
           {2});
  }
  const Profile profile = SummarizeProfile(profiler.totals());
  ASSERT_EQ(profile.commands.size(), 1);
  EXPECT_EQ(profile.commands[0].command.detail, "1000");
  EXPECT_DOUBLE_EQ(profile.commands[0].cost.ms, 2);
  EXPECT_DOUBLE_EQ(profile.commands[0].cost.flops, 500.5);
}

}  // namespace
}  // namespace inlay::cli
