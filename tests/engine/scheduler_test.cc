// Submitted jobs: their order, their company, and their ends.
#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <deque>
#include <future>
#include <random>
#include <thread>

#include "tests/engine/jobs.h"

namespace inlay {
namespace {

using Clock = std::chrono::steady_clock;

class SchedulerTest : public ::testing::Test {
 protected:
  TestJob& Add(const Tensor& input) {
    return jobs.emplace_back(std::vector{input});
  }

  Runtime runtime{{.threads = 1}};
  std::unique_ptr<Session> session = SmallEncoder().Load(runtime).value();
  std::deque<TestJob> jobs;
};

TEST_F(SchedulerTest, ALoneJobWaitsForNoCompany) {
  Add(Tokens(3)).Submit(*session);
  EXPECT_TRUE(MatchesALoneRun(jobs[0], *session));
  EXPECT_EQ(jobs[0].batch_size, 1);
}

TEST_F(SchedulerTest, TheEarliestTurnGoesFirstAndNoTurnGoesLast) {
  Add(Tokens(100)).options.turn = 2;
  Add(Tokens(100));
  Add(Tokens(100)).options.turn = 3;
  Add(Tokens(100)).options.turn = 1;
  SubmitTogether(jobs, *session, runtime);
  for (TestJob& job : jobs) EXPECT_TRUE(job.Wait().ok());
  EXPECT_LT(jobs[3].rank, jobs[0].rank);
  EXPECT_LT(jobs[0].rank, jobs[1].rank);
  EXPECT_LT(jobs[1].rank, jobs[2].rank);
}

TEST_F(SchedulerTest, ManyRowsAreNotBatched) {
  for (int i = 0; i < 3; ++i) Add(Tokens(100));
  SubmitTogether(jobs, *session, runtime);
  for (TestJob& job : jobs) EXPECT_TRUE(job.Wait().ok());
  EXPECT_EQ(LargestBatch(jobs), 1);
}

TEST_F(SchedulerTest, BatchingCanBeTurnedOff) {
  Runtime plain({.threads = 1, .batching = false});
  const auto unbatched = SmallEncoder().Load(plain).value();
  for (int i = 0; i < 3; ++i) Add(Tokens(2));
  SubmitTogether(jobs, *unbatched, plain);
  for (TestJob& job : jobs) EXPECT_TRUE(job.Wait().ok());
  EXPECT_EQ(LargestBatch(jobs), 1);
}

TEST_F(SchedulerTest, AFailureOrCancellationLeavesTheRestOfItsBatch) {
  TestJob& bad_id = Add(ToTensor(List{1, kVocabulary}));
  TestJob& first = Add(Tokens(3));
  TestJob& bad_type = Add(Noise({3}));
  TestJob& leaves = Add(Tokens(4));
  TestJob& last = Add(Tokens(5));
  std::vector<float> reply(4 * kWidth);
  leaves.options.allocate_output = [&](int, size_t) {  // Now in the batch.
    leaves.Cancel();
    return reply.data();
  };
  SubmitTogether(jobs, *session, runtime);
  EXPECT_TRUE(absl::IsInvalidArgument(bad_id.Wait()));
  EXPECT_TRUE(absl::IsInvalidArgument(bad_type.Wait()));
  EXPECT_TRUE(absl::IsCancelled(leaves.Wait()));
  EXPECT_TRUE(MatchesALoneRun(first, *session));
  EXPECT_TRUE(MatchesALoneRun(last, *session));
  EXPECT_EQ(first.batch_size, 2);
}

TEST_F(SchedulerTest, ACancelledJobLeavesTheQueueAtOnce) {
  Gate gate(runtime);
  Add(Tokens(3)).Submit(*session);
  jobs[0].Cancel();
  EXPECT_TRUE(jobs[0].ended());
  gate.Open();
  EXPECT_TRUE(absl::IsCancelled(jobs[0].Wait()));
  EXPECT_FALSE(jobs[0].begun);
}

TEST_F(SchedulerTest, AnExpiredJobNeverBegins) {
  Add(Tokens(3)).options.deadline = Clock::now();
  SubmitTogether(jobs, *session, runtime);
  EXPECT_TRUE(absl::IsDeadlineExceeded(jobs[0].Wait()));
  EXPECT_FALSE(jobs[0].begun);
}

TEST_F(SchedulerTest, AJobWithTooLittleTimeLeftGivesItsTurnToTheNext) {
  using std::chrono_literals::operator""ms;
  TestJob& slow = Add(Tokens(3));  // It sets the model's typical time.
  slow.on_begin = [] { std::this_thread::sleep_for(400ms); };
  slow.Submit(*session);
  ASSERT_TRUE(slow.Wait().ok());

  Gate gate(runtime);
  TestJob& late = Add(Tokens(3));
  TestJob& next = Add(Tokens(3));
  late.options.deadline = Clock::now() + 200ms;
  late.Submit(*session);
  next.Submit(*session);
  std::this_thread::sleep_until(late.options.deadline - 30ms);
  gate.Open();
  EXPECT_TRUE(absl::IsDeadlineExceeded(late.Wait()));
  EXPECT_FALSE(late.begun);
  EXPECT_TRUE(next.Wait().ok());
}

TEST_F(SchedulerTest, ASlowModelGivesWayToAFastOneBetweenCommands) {
  Net slow;
  ValueId x = slow.Input();
  for (int i = 0; i < 200; ++i) x = slow.Add("Softmax", {x});
  const auto slow_session = slow.Output(x).Load(runtime).value();
  TestJob& running = Add(Noise({100, 1000}));
  TestJob& waiting = Add(Noise({100, 1000}));
  Net fast;
  const auto fast_session =
      fast.Output(fast.Add("Neg", {fast.Input()})).Load(runtime).value();
  TestJob& quick = Add(Noise({1}));
  running.on_begin = [&] {
    waiting.Submit(*slow_session);
    quick.Submit(*fast_session);
  };
  running.Submit(*slow_session);
  for (TestJob& job : jobs) EXPECT_TRUE(job.Wait().ok());
  EXPECT_LT(quick.rank, running.rank);
  EXPECT_LT(running.rank, waiting.rank);
}

// Its one command would take many minutes: it is attention over views that
// repeat one value.
class EndlessJobTest : public SchedulerTest {
 protected:
  static Net Attention() {
    Net net;
    const ValueId one = net.Input();
    const ValueId keys = net.Add("Expand", {one, net.Input(DataType::kInt64)});
    const ValueId queries =
        net.Add("Expand", {one, net.Input(DataType::kInt64)});
    return net.Output(net.Add("Attention", {queries, keys, keys}));
  }

  TestJob& AddAttention(int64_t queries, int64_t keys) {
    return jobs.emplace_back(std::vector{Noise({1}),
                                         ToTensor(List{1, 1, keys, 1}),
                                         ToTensor(List{1, 1, queries, 1})});
  }

  // Returns once its command is the next step.
  void StartEndless() {
    TestJob& job = AddAttention(std::ssize(memory_), 100'000);
    job.options.allocate_output = [this](int, size_t) {
      started_.set_value();
      return memory_.data();
    };
    job.Submit(*attention);
    started_.get_future().wait();
    // So that it is nearly always inside the command.
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }

  void ExpectOnlyCancellingEndsIt() {
    EXPECT_FALSE(jobs[0].ended());
    jobs[0].Cancel();
    EXPECT_TRUE(absl::IsCancelled(jobs[0].Wait()));
  }

  std::unique_ptr<Session> attention = Attention().Load(runtime).value();

 private:
  std::vector<float> memory_ = std::vector<float>(20'000'000);
  std::promise<void> started_;
};

TEST_F(EndlessJobTest, GivesWayToAnotherModel) {
  StartEndless();
  Add(Tokens(3)).Submit(*session);
  EXPECT_TRUE(jobs[1].Wait().ok());
  ExpectOnlyCancellingEndsIt();
}

TEST_F(EndlessJobTest, GivesWayToAMoreUrgentJobOnly) {
  StartEndless();
  TestJob& equal = AddAttention(8, 8);
  TestJob& urgent = AddAttention(8, 8);
  urgent.options.priority = 1;
  equal.Submit(*attention);
  urgent.Submit(*attention);
  EXPECT_TRUE(urgent.Wait().ok());
  EXPECT_FALSE(equal.ended());
  ExpectOnlyCancellingEndsIt();
  EXPECT_TRUE(equal.Wait().ok());
}

TEST_F(EndlessJobTest, CanBeCancelledWhileAMoreUrgentJobRuns) {
  StartEndless();
  TestJob& urgent = AddAttention(20'000'000, 100'000);
  std::promise<void> begun;
  urgent.on_begin = [&] { begun.set_value(); };
  urgent.options.priority = 1;
  urgent.Submit(*attention);
  begun.get_future().wait();
  ExpectOnlyCancellingEndsIt();
  urgent.Cancel();
  EXPECT_TRUE(absl::IsCancelled(urgent.Wait()));
}

TEST_F(EndlessJobTest, StopsAtItsDeadline) {
  const RunOptions options = {.deadline = Clock::now() +
                                          std::chrono::milliseconds(200)};
  EXPECT_TRUE(absl::IsDeadlineExceeded(
      attention->Run(AddAttention(20'000'000, 100'000).inputs, options)
          .status()));
}

TEST_F(SchedulerTest, JobsThatFitOnlyOneAtATimeTakeTurns) {
  Runtime tight({.threads = 3, .memory_limit = 1'000'000});
  Net net;
  const auto small =
      net.Output(net.Add("Softmax", {net.Add("Softmax", {net.Input()})}))
          .Load(tight)
          .value();
  for (int i = 0; i < 30; ++i) Add(Noise({i % 3 == 0 ? 10 : 100, 1000}, i));
  SubmitTogether(jobs, *small, tight);
  for (TestJob& job : jobs) EXPECT_EQ(job.Wait(), absl::OkStatus());
  for (TestJob& job : jobs) EXPECT_TRUE(MatchesALoneRun(job, *small));
}

TEST_F(SchedulerTest, AJobThatWaitsForMemoryCanLeaveAndHoldsUpNoSmallOne) {
  Runtime tight({.threads = 2, .memory_limit = 1'000'000});
  Net net;
  net.Output(net.Add("Neg", {net.Input()}));
  const auto large = net.Load(tight).value();
  const auto small = net.Load(tight).value();
  TestJob& holder = Add(Noise({150'000}));
  TestJob& leaver = Add(Noise({150'000}));
  TestJob& stayer = Add(Noise({150'000}));
  std::promise<void> held;
  std::promise<void> released;
  std::vector<float> memory(150'000);
  holder.options.allocate_output = [&](int, size_t) {
    held.set_value();
    released.get_future().wait();
    return memory.data();
  };
  holder.Submit(*large);
  held.get_future().wait();

  // The one free thread has set each large job aside before it ends a small
  // one.
  for (TestJob* job : {&leaver, &stayer}) {
    TestJob& quick = Add(Noise({1}));
    job->on_begin = [&] { quick.Submit(*small); };
    job->Submit(*large);
    while (!quick.ended()) std::this_thread::yield();
    EXPECT_TRUE(quick.Wait().ok());
    EXPECT_FALSE(job->ended());
    leaver.Cancel();
    EXPECT_TRUE(absl::IsCancelled(leaver.Wait()));
  }

  // Of the waiting job's own model, only what proves small goes ahead.
  TestJob& behind = Add(Noise({10'000}));
  TestJob& seems_small = Add(Noise({10'000}));
  TestJob& tiny = Add(Noise({1}));
  seems_small.options.is_small = tiny.options.is_small = true;
  for (TestJob* job : {&behind, &seems_small, &tiny}) job->Submit(*large);
  EXPECT_TRUE(tiny.Wait().ok());
  EXPECT_FALSE(behind.ended() || seems_small.ended());

  released.set_value();
  EXPECT_TRUE(behind.Wait().ok() && seems_small.Wait().ok());
  EXPECT_TRUE(holder.Wait().ok());
  EXPECT_TRUE(stayer.Wait().ok());
}

TEST_F(SchedulerTest, EveryJobEndsWhileClientsComeAndGo) {
  Runtime busy({.threads = 3, .cache_bytes = 30'000});
  const std::unique_ptr<Session> sessions[] = {
      SmallEncoder().Load(busy).value(), SmallEncoder().Load(busy).value()};
  std::vector<std::jthread> clients;
  for (int seed = 0; seed < 4; ++seed) {
    clients.emplace_back([&, seed] {
      std::mt19937 random(seed);
      for (int round = 0; round < 8; ++round) {
        std::deque<TestJob> own;
        for (int i = 0; i < 5; ++i) {
          own.emplace_back(std::vector{Tokens(1 + random() % 8)})
              .Submit(*sessions[random() % 2]);
        }
        std::this_thread::sleep_for(std::chrono::microseconds(random() % 500));
        TestJob& leaver = own[random() % own.size()];
        leaver.Cancel();
        for (TestJob& job : own) {
          if (&job == &leaver && absl::IsCancelled(job.Wait())) continue;
          EXPECT_TRUE(MatchesALoneRun(job, *session));
        }
      }
    });
  }
}

// Whether the job ended on this thread.
bool RunsInline(const Session& session, int64_t size, bool may = true) {
  const Tensor x = Noise({size});
  TestJob job({x});
  job.options.is_small = may;
  job.Submit(session);
  EXPECT_TRUE(job.Wait().ok());
  EXPECT_EQ(job.outputs->front().values<float>().back(),
            -x.values<float>().back());
  return job.ended_on == std::this_thread::get_id();
}

TEST(Scheduler, OnlyRunsThatAreKnownToBeTinyAreInline) {
  Runtime runtime({.threads = 2});
  Net net;
  const auto session =
      net.Output(net.Add("Neg", {net.Input()})).Load(runtime).value();
  std::atomic<int> inlined = 0;
  const auto submit = [&](int64_t first_new_size) {
    for (int64_t round = 0; round < 100; ++round) {
      for (int i = 0; i < 5; ++i) inlined += RunsInline(*session, 1) ? 1 : 0;
      EXPECT_FALSE(RunsInline(*session, 1, /*may=*/false));
      EXPECT_FALSE(RunsInline(
          *session, round % 2 == 0 ? 20'000 : first_new_size + round));
    }
  };
  std::thread other(submit, 200);
  submit(400);
  other.join();
  // Under a sanitizer nothing is quick enough.
  EXPECT_TRUE(inlined > 0 || INLAY_SANITIZED);
}

TEST(Scheduler, InlineRunsCostAModelNoneOfItsShareOfThePool) {
  Runtime runtime({.threads = 1});
  const auto load = [&] {
    Net net;
    return net.Output(net.Add("Neg", {net.Input()})).Load(runtime).value();
  };
  const auto frequent = load();
  const auto other = load();
  int inlined = 0;
  for (int i = 0; i < 20'000 && (i < 100 || inlined > 0); ++i)
    inlined += RunsInline(*frequent, 1) ? 1 : 0;
  if (inlined < 19'900) GTEST_SKIP() << "too few runs were quick enough";

  Gate gate(runtime);
  std::deque<TestJob> others;
  const std::vector inputs = {Noise({1})};
  for (int i = 0; i < 10'000; ++i) others.emplace_back(inputs).Submit(*other);
  TestJob pooled(inputs);
  pooled.Submit(*frequent);
  gate.Open();
  ASSERT_TRUE(pooled.Wait().ok());
  for (TestJob& job : others) ASSERT_TRUE(job.Wait().ok());
  EXPECT_LT(pooled.rank, others.back().rank);
}

TEST(Scheduler, APlanWithARoutineIsNeverInline) {
  Runtime runtime({.threads = 1});
  Net net;
  const auto session =
      net.Output(net.Add("Det", {net.Input()})).Load(runtime).value();
  for (int i = 0; i < 100; ++i) {
    TestJob job({Noise({2, 2})});
    job.options.is_small = true;
    job.Submit(*session);
    ASSERT_TRUE(job.Wait().ok());
    ASSERT_NE(job.ended_on, std::this_thread::get_id());
  }
}

}  // namespace
}  // namespace inlay
