#include "cli/load_generator.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <set>
#include <thread>
#include <utility>

#include "cli/shape_pattern.h"

namespace inlay::cli {
namespace {

using std::chrono::milliseconds;

// Answers each request after a delay, and refuses the odd ones.
class MockServer {
 public:
  explicit MockServer(milliseconds delay) : delay_(delay) {}

  absl::StatusOr<LoadResult> Take(const Load& load) {
    const Sender send = [this](int64_t number, auto done) {
      if (number == unsendable) return absl::InvalidArgumentError("too large");
      ++sent;
      if (++held_ > load_limit_) exceeded = true;
      std::thread([this, number, done = std::move(done)] {
        std::this_thread::sleep_for(delay_);
        --held_;
        done(number % 2 == 0 ? absl::OkStatus()
                             : absl::UnavailableError("odd"));
      }).detach();
      return absl::OkStatus();
    };
    load_limit_ = load.concurrency;
    return GenerateLoad(load, send, [](const LoadResult&) {});
  }

  int64_t unsendable = -1;
  std::atomic<int64_t> sent = 0;
  std::atomic<bool> exceeded = false;

 private:
  const milliseconds delay_;
  int64_t load_limit_ = 0;
  std::atomic<int64_t> held_ = 0;
};

TEST(LoadGenerator, HoldsItsConcurrencyAndCountsEveryAnswer) {
  MockServer server(milliseconds(2));
  LoadResult result = server.Take({.concurrency = 4, .seconds = 0.3}).value();
  EXPECT_FALSE(server.exceeded);
  EXPECT_GT(server.sent, 4);
  EXPECT_EQ(result.outcomes[absl::StatusCode::kOk].count,
            (server.sent + 1) / 2);
  EXPECT_EQ(result.outcomes[absl::StatusCode::kUnavailable].count,
            server.sent / 2);
  EXPECT_EQ(result.outcomes[absl::StatusCode::kUnavailable].message, "odd");
  EXPECT_GE(result.latencies.value_or(Latencies()).min_ms, 2);
}

TEST(LoadGenerator, KeepsToItsRateWhileNothingIsAnswered) {
  MockServer server(milliseconds(500));
  const LoadResult result =
      server.Take({.concurrency = 3, .rate = 100, .seconds = 0.3}).value();
  EXPECT_EQ(server.sent, 3);
  EXPECT_GE(result.unsent, 29);
  EXPECT_LE(result.unsent, 31);
  EXPECT_EQ(result.requests_per_second, 0);
}

TEST(LoadGenerator, StopsAtARequestThatCannotBeSent) {
  MockServer server(milliseconds(1));
  server.unsendable = 5;
  EXPECT_TRUE(absl::IsInvalidArgument(
      server.Take({.concurrency = 2, .seconds = 3600}).status()));
}

TEST(ShapePattern, GoesThroughListsAndDrawsFromWholeRanges) {
  const ShapePattern ids = ShapePattern::Parse("2,3,5x4..9").value();
  const ShapePattern mask = ShapePattern::Parse("4..9").value();
  std::set<int64_t> lengths;
  for (int64_t i = 0; i < ids.draws(); ++i) {
    EXPECT_EQ(ids.Draw(i), (Shape{Shape{2, 3, 5}[i % 3], mask.Draw(i)[0]}));
    lengths.insert(mask.Draw(i)[0]);
  }
  EXPECT_EQ(lengths, (std::set<int64_t>{4, 5, 6, 7, 8, 9}));
}

TEST(ShapePattern, RefusesWhatIsNoShape) {
  for (const char* text : {"x", "1x", "4..", "9..4", "1..2..3", "-1..2", "1,,2",
                           "1,2..3", "4-65"}) {
    EXPECT_FALSE(ShapePattern::Parse(text).ok()) << text;
  }
}

}  // namespace
}  // namespace inlay::cli
