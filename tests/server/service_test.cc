#include "server/service/service.h"

#include <gtest/gtest.h>

#include <chrono>
#include <functional>
#include <future>
#include <numeric>
#include <stop_token>
#include <string>
#include <thread>
#include <vector>

namespace inlay {
namespace {

using Clock = std::chrono::steady_clock;

// A transport that asks the demo model about one blank image.
struct TestCall : InferCall {
  const std::string& model_name() const override { return name; }
  const std::string& model_version() const override { return empty; }
  const std::string& id() const override { return empty; }
  Clock::time_point deadline() const override { return expiry; }
  RequestRecord& record() override { return own_record; }
  const std::shared_ptr<ClientAccount>& client() const override { return own; }
  int64_t bytes() const override { return 256; }
  std::stop_token stop() const override { return caller.get_token(); }

  absl::StatusOr<RequestParameters> Parameters() const override {
    return parameters;
  }
  SequenceId sequence_id() const override { return {}; }
  absl::StatusOr<std::vector<RequestedOutput>> RequestedOutputs()
      const override {
    return std::vector<RequestedOutput>();
  }

  absl::StatusOr<std::vector<NamedTensor>> DecodeInputs(
      absl::Span<const TensorSpec>) const override {
    decoded_on = std::this_thread::get_id();
    if (on_decode) on_decode();
    return std::vector<NamedTensor>{
        {"image", Tensor::Of<float>({1, 1, 8, 8}, std::vector<float>(64))}};
  }

  absl::StatusOr<void*> AllocateOutput(size_t, size_t bytes) override {
    if (bytes > room) return absl::ResourceExhaustedError("no room to reply");
    reply.resize(bytes);
    return reply.data();
  }

  void FreeOutputs() override { reply.clear(); }

  void Succeed(const Model&, absl::Span<const ReplyOutput>,
               ReplyHold) override {
    result.set_value(absl::OkStatus());
  }
  void Fail(const absl::Status& status) override { result.set_value(status); }

  absl::Status Wait() { return answer.get(); }

  std::string name = "digits";
  std::string empty;
  Clock::time_point expiry = Clock::time_point::max();
  std::function<void()> on_decode;
  size_t room = 1000;
  RequestParameters parameters;

  std::shared_ptr<ClientAccount> own;
  Tracer tracer{{}, /*slow_ms=*/0};
  RequestRecord own_record{tracer, {}, {}};
  std::stop_source caller;
  mutable std::thread::id decoded_on;
  std::vector<std::byte> reply;
  std::promise<absl::Status> result;
  std::future<absl::Status> answer = result.get_future();
};

class ServiceTest : public ::testing::Test {
 protected:
  void SetUp() override { ASSERT_TRUE(service.loader().LoadFirst().ok()); }

  void Infer(TestCall& each) {
    each.own = service.NewClient();
    service.Infer(each);
  }

  // Keeps the pool's only thread busy until `release` is set.
  void OccupyPool() {
    occupant.on_decode = [this, until = release.get_future().share()] {
      occupied.set_value();
      until.wait();
    };
    Infer(occupant);
    occupied.get_future().wait();
  }

  std::promise<void> occupied;
  std::promise<void> release;
  TestCall occupant;
  TestCall call;
  Service service{{.models = {.paths = {INLAY_DEMO_MODEL}},
                   .runtime = {.threads = 1},
                   .requests = {.queue_requests = 4}}};
};

TEST_F(ServiceTest, ComputesOnThePoolStraightIntoTheReply) {
  Infer(call);
  ASSERT_EQ(call.Wait(), absl::OkStatus());
  EXPECT_NE(call.decoded_on, std::this_thread::get_id());
  ASSERT_EQ(call.reply.size(), 10 * sizeof(float));
  const auto* probabilities = reinterpret_cast<const float*>(call.reply.data());
  EXPECT_NEAR(std::accumulate(probabilities, probabilities + 10, 0.0), 1, 1e-5);
}

TEST_F(ServiceTest, DoesNoWorkForAClientThatLeftWhileItWaited) {
  OccupyPool();
  Infer(call);
  call.caller.request_stop();
  EXPECT_TRUE(absl::IsCancelled(call.Wait()));
  release.set_value();
  EXPECT_EQ(call.decoded_on, std::thread::id());
}

TEST_F(ServiceTest, DoesNoWorkPastTheDeadline) {
  call.expiry = Clock::now();
  Infer(call);
  EXPECT_TRUE(absl::IsDeadlineExceeded(call.Wait()));
  EXPECT_EQ(call.decoded_on, std::thread::id());
}

TEST_F(ServiceTest, PassesCancellationOnToTheRun) {
  call.on_decode = [this] { call.caller.request_stop(); };
  Infer(call);
  EXPECT_TRUE(absl::IsCancelled(call.Wait()));
}

TEST_F(ServiceTest, SaysWhyAnOutputHasNoMemory) {
  call.room = 0;
  Infer(call);
  EXPECT_EQ(call.Wait(),
            absl::ResourceExhaustedError("model \"digits\": no room to reply"));
}

TEST_F(ServiceTest, AFullQueueRefusesAtOnceUntilAClientLeaves) {
  OccupyPool();
  Infer(call);
  TestCall others[2];
  for (TestCall& other : others) Infer(other);
  TestCall refused;
  Infer(refused);
  EXPECT_TRUE(absl::IsResourceExhausted(refused.Wait()));

  call.caller.request_stop();
  TestCall admitted;
  Infer(admitted);
  release.set_value();
  EXPECT_EQ(admitted.Wait(), absl::OkStatus());
}

TEST_F(ServiceTest, BeginsTheHighestPriorityFirst) {
  OccupyPool();
  std::vector<uint64_t> order;
  TestCall calls[3];
  for (uint64_t i = 0; TestCall & each : calls) {
    each.parameters.priority = std::array{0, 7, 1}[i++];
    each.on_decode = [&] { order.push_back(each.parameters.priority); };
    Infer(each);
  }
  release.set_value();
  for (TestCall& each : calls) EXPECT_EQ(each.Wait(), absl::OkStatus());
  EXPECT_EQ(order, (std::vector<uint64_t>{1, 7, 0}));
}

TEST_F(ServiceTest, DoesNoWorkPastTheQueueTimeout) {
  OccupyPool();
  call.parameters.timeout = std::chrono::microseconds(1);
  Infer(call);
  std::this_thread::sleep_for(call.parameters.timeout);
  release.set_value();
  EXPECT_TRUE(absl::IsDeadlineExceeded(call.Wait()));
  EXPECT_EQ(call.decoded_on, std::thread::id());
}

TEST_F(ServiceTest, DrainingRefusesNewRequestsAndFinishesTheRest) {
  OccupyPool();
  Infer(call);
  service.Drain(std::chrono::seconds(0));
  EXPECT_FALSE(service.ready());

  TestCall late;
  Infer(late);
  release.set_value();
  EXPECT_TRUE(absl::IsUnavailable(late.Wait()));
  EXPECT_EQ(call.Wait(), absl::OkStatus());
}

}  // namespace
}  // namespace inlay
