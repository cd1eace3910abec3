#include "server/service.h"

#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <future>
#include <string>
#include <thread>
#include <vector>

#include "server/metrics.h"

namespace inlay {
namespace {

using Clock = std::chrono::steady_clock;

// A transport that asks the demo model about one blank image.
struct TestCall : InferCall {
  const std::string& model_name() const override { return name; }
  const std::string& model_version() const override { return empty; }
  const std::string& id() const override { return empty; }
  Clock::time_point deadline() const override { return expiry; }
  std::atomic<bool>& cancelled() override { return gone; }

  absl::StatusOr<std::vector<absl::string_view>> RequestedOutputs()
      const override {
    return std::vector<absl::string_view>();
  }

  absl::StatusOr<std::vector<NamedTensor>> DecodeInputs(
      absl::Span<const TensorSpec>) const override {
    decoded_on = std::this_thread::get_id();
    if (leaves_after_decoding) gone = true;
    return std::vector<NamedTensor>{
        {"image", Tensor::Of<float>({1, 1, 8, 8}, std::vector<float>(64))}};
  }

  absl::StatusOr<void*> AllocateOutput(size_t, size_t bytes) override {
    if (bytes > room) return absl::ResourceExhaustedError("no room to reply");
    reply.resize(bytes);
    return reply.data();
  }

  void Succeed(const Model&, absl::Span<const NamedTensor> outputs) override {
    output = outputs[0].tensor.data();
    result.set_value(absl::OkStatus());
  }
  void Fail(const absl::Status& status) override { result.set_value(status); }

  absl::Status Wait() { return answer.get(); }

  std::string name = "digits";
  std::string empty;
  Clock::time_point expiry = Clock::time_point::max();
  bool leaves_after_decoding = false;
  size_t room = 1000;

  mutable std::atomic<bool> gone = false;
  mutable std::thread::id decoded_on;
  std::vector<std::byte> reply;
  const std::byte* output = nullptr;
  std::promise<absl::Status> result;
  std::future<absl::Status> answer = result.get_future();
};

class ServiceTest : public ::testing::Test {
 protected:
  // Keeps the pool's only thread busy until `release` is set.
  void OccupyPool() {
    runtime.Enqueue([this, until = release.get_future().share()] {
      occupied.set_value();
      until.wait();
    });
    occupied.get_future().wait();
  }

  std::promise<void> occupied;
  std::promise<void> release;
  TestCall call;
  Runtime runtime{{.threads = 1}};
  Repository repository = Repository::Load(INLAY_DEMO_MODEL, runtime).value();
  Metrics metrics{repository};
  Service service{runtime, repository, metrics};
};

TEST_F(ServiceTest, ComputesOnThePoolStraightIntoTheReply) {
  service.Infer(call);
  ASSERT_EQ(call.Wait(), absl::OkStatus());
  EXPECT_NE(call.decoded_on, std::this_thread::get_id());
  EXPECT_EQ(call.reply.size(), 10 * sizeof(float));
  EXPECT_EQ(call.output, call.reply.data());
}

TEST_F(ServiceTest, DoesNoWorkForAClientThatLeftWhileItWaited) {
  OccupyPool();
  service.Infer(call);
  call.gone = true;
  release.set_value();
  EXPECT_TRUE(absl::IsCancelled(call.Wait()));
  EXPECT_EQ(call.decoded_on, std::thread::id());
}

TEST_F(ServiceTest, DoesNoWorkPastTheDeadline) {
  call.expiry = Clock::now();
  service.Infer(call);
  EXPECT_TRUE(absl::IsDeadlineExceeded(call.Wait()));
  EXPECT_EQ(call.decoded_on, std::thread::id());
}

TEST_F(ServiceTest, PassesCancellationOnToTheRun) {
  call.leaves_after_decoding = true;
  service.Infer(call);
  EXPECT_TRUE(absl::IsCancelled(call.Wait()));
}

TEST_F(ServiceTest, SaysWhyAnOutputHasNoMemory) {
  call.room = 0;
  service.Infer(call);
  EXPECT_EQ(call.Wait(),
            absl::ResourceExhaustedError("model \"digits\": no room to reply"));
}

TEST_F(ServiceTest, DrainingRefusesNewRequestsAndFinishesTheRest) {
  OccupyPool();
  service.Infer(call);
  service.Drain(std::chrono::seconds(0));
  EXPECT_FALSE(service.ready());

  TestCall late;
  service.Infer(late);
  release.set_value();
  EXPECT_TRUE(absl::IsUnavailable(late.Wait()));
  EXPECT_EQ(call.Wait(), absl::OkStatus());
}

}  // namespace
}  // namespace inlay
