#include "inlay/client.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <filesystem>
#include <fstream>
#include <functional>
#include <future>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "server/server.h"

namespace inlay {
namespace {

using ::testing::ElementsAre;
using ::testing::ElementsAreArray;
using ::testing::HasSubstr;

std::vector<NamedTensor> Images(int64_t batch) {
  std::vector<float> pixels(batch * 64);
  for (size_t i = 0; i < pixels.size(); ++i) pixels[i] = i % 17;
  return {{"image", Tensor::Of<float>({batch, 1, 8, 8}, pixels)}};
}

class ClientTest : public ::testing::Test {
 protected:
  std::unique_ptr<Server> server =
      Server::Start({.models = {.paths = {INLAY_DEMO_MODEL}},
                     .http = {.on = false},
                     .grpc = {0},
                     .metrics = {.on = false}})
          .value();
  std::string address = server->grpc_endpoint().ToString();
  Client client{address};
};

TEST_F(ClientTest, DescribesTheServerAndItsModel) {
  EXPECT_TRUE(client.IsServerReady().value());
  EXPECT_TRUE(client.IsModelReady("digits").value());
  EXPECT_EQ(client.DescribeServer().value().name, "inlay");

  const ModelInfo model = client.DescribeModel("digits").value();
  EXPECT_THAT(model.versions, ElementsAre("1"));
  ASSERT_EQ(model.inputs.size(), 1);
  EXPECT_EQ(model.inputs[0].name, "image");
  EXPECT_EQ(DimsString(model.inputs[0]), "[?,1,8,8]");
}

TEST_F(ClientTest, AsksAboutOneVersion) {
  EXPECT_TRUE(client.IsModelReady("digits", {.version = "1"}).value());
  EXPECT_FALSE(client.IsModelReady("digits", {.version = "2"}).value_or(false));
  EXPECT_TRUE(client.DescribeModel("digits", {.version = "1"}).ok());
  EXPECT_TRUE(absl::IsNotFound(
      client.DescribeModel("digits", {.version = "2"}).status()));
}

TEST_F(ClientTest, ThreadsShareAClientAndGetWhatTheEngineComputes) {
  Runtime runtime;
  const auto session = Session::Load(INLAY_DEMO_MODEL, runtime).value();
  std::vector<std::jthread> threads;
  for (int batch = 1; batch <= 8; ++batch) {
    const Tensor expected = session->Run(Images(batch)).value().front();
    threads.emplace_back([this, batch, expected] {
      const auto outputs = client.Infer("digits", Images(batch)).value();
      EXPECT_THAT(outputs[0].tensor.shape(), ElementsAre(batch, 10));
      EXPECT_THAT(outputs[0].tensor.values<float>(),
                  ElementsAreArray(expected.values<float>()));
    });
  }
}

TEST_F(ClientTest, ACallbackMayHoldTheLastReference) {
  std::promise<void> dropped;
  std::promise<void> destroyed;
  std::shared_ptr<Client> own(new Client(address), [&](Client* last) {
    delete last;
    destroyed.set_value();
  });
  ASSERT_TRUE(own->InferAsync("digits", Images(1),
                              [own, &dropped](const auto& reply) {
                                EXPECT_TRUE(reply.ok());
                                dropped.get_future().wait();
                              })
                  .ok());
  own.reset();
  dropped.set_value();
  destroyed.get_future().wait();
}

TEST(TensorTest, SizesMustMatchShapes) {
  EXPECT_ANY_THROW(Tensor::Of<float>({2}, {1, 2, 3}));
  const Tensor pair = Tensor::Of<float>({2}, {1, 2});
  EXPECT_ANY_THROW(pair.Reshaped({3}));
  EXPECT_EQ(pair.values<double>().size(), 1);
}

// Serves the demo twice: as it is, and as a model that keeps sequences.
class ReplicasTest : public ::testing::Test {
 protected:
  ReplicasTest() {
    for (const char* name : {"digits", "kept"}) {
      std::filesystem::create_directories(folder / name);
      std::filesystem::copy_file(INLAY_DEMO_MODEL,
                                 folder / name / "model.onnx");
    }
    std::ofstream(folder / "kept/config.pbtxt")
        << "sequence_batching { max_sequence_idle_microseconds: 1000000000 }";
    for (std::unique_ptr<Server>& server : servers) {
      server = Server::Start({.models = {.paths = {folder}},
                              .http = {.on = false},
                              .grpc = {0},
                              .metrics = {.on = false}})
                   .value();
      address +=
          (address.empty() ? "" : ",") + server->grpc_endpoint().ToString();
    }
  }
  ~ReplicasTest() override { std::filesystem::remove_all(folder); }

  const std::filesystem::path folder =
      testing::TempDir() + "inlay_replicas_" + std::to_string(getpid());
  std::unique_ptr<Server> servers[2];
  std::string address;
};

TEST_F(ReplicasTest, ASequenceStaysOnOneReplicaAndIsNeverRetried) {
  const Client client(address);
  // Until both replicas are connected, and so have some each.
  std::vector<RemoteSequence> sequences;
  for (int i = 0; i < 20; ++i) {
    RemoteSequence& sequence =
        sequences.emplace_back(client.StartSequence("kept").value());
    for (int step = 0; step < 3; ++step)
      ASSERT_EQ(sequence.Infer(Images(1)).status(), absl::OkStatus());
  }
  servers[0].reset();
  int lost = 0;
  for (RemoteSequence& sequence : sequences) {
    const absl::Status status =
        sequence.Infer(Images(1), {.last = true}).status();
    // On the other replica it would be INVALID_ARGUMENT.
    EXPECT_TRUE(status.ok() || absl::IsUnavailable(status)) << status;
    lost += status.ok() ? 0 : 1;
    EXPECT_TRUE(absl::IsFailedPrecondition(sequence.Infer(Images(1)).status()));
    EXPECT_EQ(client.Infer("digits", Images(2000)).status(), absl::OkStatus());
  }
  EXPECT_GT(lost, 0);
  EXPECT_LT(lost, 20);
}

TEST_F(ReplicasTest, AStepHasItsOwnStatusAndTimeout) {
  const Client client(address);
  EXPECT_TRUE(absl::IsNotFound(client.StartSequence("kept", {.version = "9"})
                                   ->Infer(Images(1))
                                   .status()));
  EXPECT_TRUE(absl::IsDeadlineExceeded(
      client.StartSequence("kept")
          ->Infer(Images(20'000), {.timeout = std::chrono::milliseconds(0)})
          .status()));
  EXPECT_TRUE(absl::IsInvalidArgument(
      Client("127.0.0.1,127.0.0.1").IsServerReady().status()));
}

TEST_F(ClientTest, WaitsForAsynchronousCallsAndThoseThatTheyBegin) {
  std::vector<int64_t> batches;
  std::function<void(int64_t)> send;
  {
    const Client own(address);
    send = [&](int64_t batch) {
      const auto done = [&, batch](const auto& outputs) {
        batches.push_back(outputs.value()[0].tensor.shape()[0]);
        if (batch < 3) send(batch + 1);
      };
      EXPECT_TRUE(own.InferAsync("digits", Images(batch), done).ok());
    };
    send(1);
  }
  EXPECT_THAT(batches, ElementsAre(1, 2, 3));
}

TEST_F(ClientTest, RefusesATokenThatIsNoHeader) {
  EXPECT_TRUE(absl::IsInvalidArgument(
      Client(address, {.token = "two\nlines"}).IsServerReady().status()));
}

TEST_F(ClientTest, PassesOnTheServersErrors) {
  EXPECT_TRUE(absl::IsNotFound(client.Infer("letters", Images(1)).status()));
  const absl::Status status =
      client.Infer("digits", Images(1), {.outputs = {"label"}}).status();
  EXPECT_TRUE(absl::IsInvalidArgument(status));
  EXPECT_THAT(status.ToString(), HasSubstr("unknown output \"label\""));
}

TEST_F(ClientTest, HonoursTheTimeout) {
  using std::chrono::milliseconds;
  EXPECT_TRUE(absl::IsDeadlineExceeded(
      client.IsServerReady({.timeout = milliseconds(-1000)}).status()));
  EXPECT_TRUE(client.IsServerReady({.timeout = milliseconds::max()}).ok());
}

TEST_F(ClientTest, RefusesARequestTooLargeToSend) {
  // Never touched, so it takes no memory.
  const Tensor huge =
      Tensor::Allocate(DataType::kUint8, {int64_t{1} << 31}).value();
  EXPECT_TRUE(absl::IsResourceExhausted(
      client.Infer("digits", {{"image", huge}}).status()));
}

TEST(StringTensorTest, KeepsAnyBytesAndChecksTheirCount) {
  const std::vector<absl::string_view> values = {"", {"a\0\xFF", 3}};
  const Tensor tensor = Tensor::OfStrings({2}, values).value();
  EXPECT_EQ(tensor.Reshaped({2, 1}).strings(), values);
  EXPECT_EQ(absl::string_view(tensor.data<char>(), tensor.byte_size()),
            absl::string_view("\0\0\0\0\3\0\0\0a\0\xFF", 11));
  EXPECT_FALSE(Tensor::OfStrings({1}, values).ok());
  EXPECT_FALSE(Tensor::OfStrings({3}, values).ok());
  EXPECT_EQ(Tensor::Allocate(DataType::kString, {2})->strings(),
            std::vector<absl::string_view>(2));
}

TEST_F(ClientTest, NamesAServerThatHasGone) {
  server.reset();
  const absl::Status status = client.IsServerReady().status();
  EXPECT_TRUE(absl::IsUnavailable(status));
  EXPECT_THAT(status.ToString(), HasSubstr(address));
}

}  // namespace
}  // namespace inlay
