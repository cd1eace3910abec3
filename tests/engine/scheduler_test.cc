// Submitted jobs: their order, their batches, and their ends.
#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstring>
#include <deque>
#include <functional>
#include <future>
#include <random>
#include <stop_token>
#include <thread>

#include "engine/session.h"
#include "tests/engine/net.h"

namespace inlay {
namespace {

using Clock = std::chrono::steady_clock;

// Wide enough that a few rows are bound by reading the weights.
constexpr int64_t kWidth = 384;
constexpr int64_t kVocabulary = 50;

class TestJob : public Job {
 public:
  explicit TestJob(const std::vector<Tensor>& inputs) : inputs(Named(inputs)) {}

  void Submit(const Session& session) { session.Submit(*this, options); }
  void Cancel() { std::stop_source(client_).request_stop(); }

  bool ended() const {
    return end_.wait_for(Clock::duration()) == std::future_status::ready;
  }
  const absl::Status& Wait() {
    end_.wait();
    return outputs.status();
  }

  absl::StatusOr<absl::Span<const NamedTensor>> Begin() override {
    begun = true;
    if (on_begin) on_begin();
    return inputs;
  }
  void End(absl::StatusOr<std::vector<Tensor>> result, int size) override {
    static std::atomic<int> ends = 0;
    outputs = std::move(result);
    ended_on = std::this_thread::get_id();
    batch_size = size;
    rank = ends.fetch_add(1, std::memory_order_relaxed);
    std::promise<void>(std::move(ending_)).set_value();
  }

 private:
  std::stop_source client_;
  std::promise<void> ending_;
  std::future<void> end_ = ending_.get_future();

 public:
  std::vector<NamedTensor> inputs;
  RunOptions options = {.stop = client_.get_token()};
  std::function<void()> on_begin;

  bool begun = false;
  absl::StatusOr<std::vector<Tensor>> outputs;
  std::thread::id ended_on;
  int batch_size = 0;
  int rank = 0;  // Among all jobs, in order of ending.
};

// Keeps every thread of a runtime busy until opened, so that jobs queue.
class Gate {
 public:
  explicit Gate(Runtime& runtime) {
    Net net;
    session_ = net.Output(net.Add("Neg", {net.Input()})).Load(runtime).value();
    for (int i = 0; i < runtime.threads(); ++i) {
      TestJob& job = jobs_.emplace_back(std::vector{Noise({1})});
      std::promise<void>& held = held_.emplace_back();
      job.on_begin = [&held, open = open_] {
        held.set_value();
        open.wait();
      };
      job.Submit(*session_);
      held.get_future().wait();
    }
  }

  void Open() {
    opening_.set_value();
    for (TestJob& job : jobs_) EXPECT_TRUE(job.Wait().ok());
  }

 private:
  std::promise<void> opening_;
  std::shared_future<void> open_ = opening_.get_future().share();
  std::deque<std::promise<void>> held_;
  std::unique_ptr<Session> session_;
  std::deque<TestJob> jobs_;
};

ValueId Dense(Net& net, ValueId x, double seed) {
  const ValueId weights = net.Constant(Noise({kWidth, kWidth}, seed));
  return net.Add("Add", {net.Add("MatMul", {x, weights}),
                         net.Constant(Noise({kWidth}, seed))});
}

// Takes token ids. Between its products it mixes a request's own rows.
Net Encoder() {
  Net net;
  ValueId x = net.Add("Gather", {net.Constant(Noise({kVocabulary, kWidth})),
                                 net.Input(DataType::kInt64)});
  for (int layer = 0; layer < 2; ++layer) {
    const ValueId q = net.Add("Tanh", {Dense(net, x, layer)});
    const ValueId scores = net.Add("MatMul", {q, net.Add("Transpose", {x})});
    const ValueId mixed = net.Add("MatMul", {net.Add("Softmax", {scores}), q});
    x = net.Add("Add", {Dense(net, mixed, layer + 0.5), x});
  }
  return net.Output(x);
}

Tensor Tokens(int count) {
  List ids(count);
  for (int i = 0; i < count; ++i) ids[i] = (i * 7 + count) % kVocabulary;
  return ToTensor(ids);
}

testing::AssertionResult MatchesALoneRun(TestJob& job, const Session& session) {
  if (!job.Wait().ok()) return testing::AssertionFailure() << job.Wait();
  const auto same = [](const Tensor& a, const Tensor& b) {
    return a.shape() == b.shape() &&
           std::memcmp(a.data(), b.data(), a.byte_size()) == 0;
  };
  return testing::AssertionResult(
      std::ranges::equal(*job.outputs, session.Run(job.inputs).value(), same));
}

// Submits the jobs while the pool is busy, and then frees it.
void SubmitTogether(std::deque<TestJob>& jobs, const Session& session,
                    Runtime& runtime) {
  Gate gate(runtime);
  for (TestJob& job : jobs) job.Submit(session);
  gate.Open();
}

int LargestBatch(const std::deque<TestJob>& jobs) {
  return std::ranges::max_element(jobs, {}, &TestJob::batch_size)->batch_size;
}

// Expects each request's bits to be those of a lone run on one thread.
void ExpectSameBitsInBatches(const Net& net,
                             const std::vector<Tensor>& inputs) {
  Runtime single({.threads = 1});
  const auto alone = net.Load(single).value();
  for (const int threads : {1, 2, 3, 5}) {
    Runtime runtime({.threads = threads});
    const auto session = net.Load(runtime).value();
    std::deque<TestJob> jobs;
    for (const Tensor& input : inputs) jobs.emplace_back(std::vector{input});
    SubmitTogether(jobs, *session, runtime);
    for (TestJob& job : jobs) {
      EXPECT_TRUE(MatchesALoneRun(job, *alone)) << threads << " threads";
    }
    EXPECT_GT(LargestBatch(jobs), 1);
  }
}

TEST(Lockstep, SequencesOfAnyLengthsKeepTheirBits) {
  std::vector<Tensor> inputs;
  for (const int count : {1, 5, 2, 13, 1, 7, 3, 60, 4, 17, 6, 0, 9, 1, 2, 11}) {
    inputs.push_back(Tokens(count));
  }
  ExpectSameBitsInBatches(Encoder(), inputs);
}

TEST(Lockstep, ImagesOfAnySizesKeepTheirBits) {
  Net net;
  ValueId x = net.Input();
  for (int layer = 0; layer < 2; ++layer) {
    x = net.Add("Conv", {x, net.Constant(Noise({96, 96, 3, 3}, layer))},
                {{"pads", List{1, 1, 1, 1}}});
    x = net.Add("Relu", {x});
  }
  std::vector<Tensor> inputs;
  for (int i = 0; i < 18; ++i) {
    inputs.push_back(Noise({1, 96, 1 + i % 3, 2 + i / 6}, i));
  }
  ExpectSameBitsInBatches(net.Output(x), inputs);
}

// A request whose rows are all dropped has no second product to wait for.
TEST(Lockstep, RunsThatSkipAProductKeepTheirBits) {
  Net net;
  const ValueId x = net.Input();
  const ValueId sums = net.Add("ReduceSum", {x, net.Constant(List{1})},
                               {{"keepdims", int64_t{0}}});
  const ValueId kept =
      net.Add("Compress", {Dense(net, x, 0), net.Add("Relu", {sums})},
              {{"axis", int64_t{0}}});
  const ValueId second = Dense(net, kept, 1);
  net.Output(
      Dense(net, net.Add("Concat", {second, x}, {{"axis", int64_t{0}}}), 2));
  std::vector<Tensor> inputs;
  for (int i = 0; i < 24; ++i) inputs.push_back(Noise({1 + i % 2, kWidth}, i));
  ExpectSameBitsInBatches(net, inputs);
}

TEST(Lockstep, RowsOfAForestKeepTheirBits) {
  using Reals = std::vector<float>;
  Net net;
  net.Output(net.Add(
      "ai.onnx.ml.TreeEnsembleRegressor", {net.Input()},
      {{"nodes_treeids", List{0, 0, 0, 1, 1, 1}},
       {"nodes_nodeids", List{0, 1, 2, 0, 1, 2}},
       {"nodes_modes", std::vector<std::string>{"BRANCH_LT", "LEAF", "LEAF",
                                                "BRANCH_GT", "LEAF", "LEAF"}},
       {"nodes_featureids", List{0, 0, 0, 1, 0, 0}},
       {"nodes_values", Reals(6)},
       {"nodes_truenodeids", List{1, 0, 0, 1, 0, 0}},
       {"nodes_falsenodeids", List{2, 0, 0, 2, 0, 0}},
       {"target_treeids", List{0, 0, 1, 1}},
       {"target_nodeids", List{1, 2, 1, 2}},
       {"target_ids", List(4)},
       {"target_weights", Reals{1, 2, 10, 20}}}));
  std::vector<Tensor> inputs(80);
  for (int i = 0; i < 80; ++i)
    inputs[i] = Noise({i % 9 == 8 ? 3 : 1, 2 + i % 2}, i);
  ExpectSameBitsInBatches(net, inputs);
}

class SchedulerTest : public ::testing::Test {
 protected:
  TestJob& Add(const Tensor& input) {
    return jobs.emplace_back(std::vector{input});
  }

  Runtime runtime{{.threads = 1}};
  std::unique_ptr<Session> session = Encoder().Load(runtime).value();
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
  const auto unbatched = Encoder().Load(plain).value();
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
  const std::unique_ptr<Session> sessions[] = {Encoder().Load(busy).value(),
                                               Encoder().Load(busy).value()};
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
