// Submitting jobs in tests, and a model for them.
#ifndef TESTS_ENGINE_JOBS_H_
#define TESTS_ENGINE_JOBS_H_

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstring>
#include <deque>
#include <functional>
#include <future>
#include <stop_token>
#include <thread>

#include "engine/session.h"
#include "tests/engine/net.h"

namespace inlay {

// Wide enough that a few rows are bound by reading the weights.
inline constexpr int64_t kWidth = 384;
inline constexpr int64_t kVocabulary = 50;

class TestJob : public Job {
 public:
  explicit TestJob(const std::vector<Tensor>& inputs) : inputs(Named(inputs)) {}

  void Submit(const Session& session) { session.Submit(*this, options); }
  void Cancel() { std::stop_source(client_).request_stop(); }

  bool ended() const {
    return end_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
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

inline ValueId Dense(Net& net, ValueId x, double seed) {
  const ValueId weights = net.Constant(Noise({kWidth, kWidth}, seed));
  return net.Add("Add", {net.Add("MatMul", {x, weights}),
                         net.Constant(Noise({kWidth}, seed))});
}

// Takes token ids. Between its products it mixes a request's own rows.
inline Net SmallEncoder() {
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

inline Tensor Tokens(int count) {
  List ids(count);
  for (int i = 0; i < count; ++i) ids[i] = (i * 7 + count) % kVocabulary;
  return ToTensor(ids);
}

inline testing::AssertionResult MatchesALoneRun(TestJob& job,
                                                const Session& session) {
  if (!job.Wait().ok()) return testing::AssertionFailure() << job.Wait();
  const auto same = [](const Tensor& a, const Tensor& b) {
    return a.shape() == b.shape() &&
           std::memcmp(a.data(), b.data(), a.byte_size()) == 0;
  };
  return testing::AssertionResult(
      std::ranges::equal(*job.outputs, session.Run(job.inputs).value(), same));
}

// Submits the jobs while the pool is busy, and then frees it.
inline void SubmitTogether(std::deque<TestJob>& jobs, const Session& session,
                           Runtime& runtime) {
  Gate gate(runtime);
  for (TestJob& job : jobs) job.Submit(session);
  gate.Open();
}

inline int LargestBatch(const std::deque<TestJob>& jobs) {
  return std::ranges::max_element(jobs, {}, &TestJob::batch_size)->batch_size;
}

}  // namespace inlay

#endif  // TESTS_ENGINE_JOBS_H_
