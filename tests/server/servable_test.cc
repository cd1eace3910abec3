// A servable that is no graph, behind the real service and transports.
#include "server/model/servable.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <memory>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "engine/tensor/status.h"
#include "server/config/config.h"
#include "server/grpc/protocol.h"
#include "server/http/connection.h"
#include "server/kserve/api.h"
#include "server/service/service.h"
#include "tests/server/raw_client.h"

namespace inlay {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

// What a Countdown has done, for all its requests together.
struct CountdownLog {
  std::atomic<int> emitted = 0;
  std::atomic<int> ended = 0;
  std::atomic<absl::StatusCode> last_error = absl::StatusCode::kOk;
};

// For the input [from, width], replies with `width` copies of each number from
// `from` down to 0. Odd ones are written in place. A negative width fails after
// the replies that are not the last. For -1, it allocates its output and gives
// another.
class Countdown final : public Servable {
 public:
  explicit Countdown(CountdownLog& log) : log_(log) {}

  const Signature& signature() const override { return signature_; }

  void Submit(Invocation& call) const override {
    const auto inputs = call.Begin();
    if (!inputs.ok()) return End(call, inputs.status());
    const auto values = inputs->front().tensor.values<int32_t>();
    if (values[0] != -1) return Count(call, values[0], values[1]);
    Copies(call, 1, values[1]).IgnoreError();
    End(call, Copies(call, 2, values[1]));
  }

 private:
  static absl::StatusOr<Invocation::Outputs> Copies(Invocation& call,
                                                    int32_t number,
                                                    int64_t width) {
    const std::vector<int32_t> values(width, number);
    if (number % 2 == 0)
      return Invocation::Outputs{Tensor::Of<int32_t>({width}, values)};
    const size_t bytes = width * sizeof(int32_t);
    INLAY_ASSIGN_OR_RETURN(void* memory, call.AllocateOutput(0, bytes));
    std::memcpy(memory, values.data(), bytes);
    INLAY_ASSIGN_OR_RETURN(
        Tensor tensor, Tensor::Wrap(DataType::kInt32, {width}, memory, bytes));
    return Invocation::Outputs{std::move(tensor)};
  }

  void Count(Invocation& call, int32_t number, int32_t width) const {
    if (number == 0 && width < 0)
      return End(call, absl::InternalError("it broke"));
    auto outputs = Copies(call, number, std::abs(width));
    if (number == 0 || !outputs.ok()) return End(call, std::move(outputs));
    ++log_.emitted;
    call.Emit(*std::move(outputs), [=, this, &call](const absl::Status& sent) {
      if (!sent.ok()) return End(call, sent);
      Count(call, number - 1, width);
    });
  }

  void End(Invocation& call, absl::StatusOr<Invocation::Outputs> last) const {
    log_.last_error = last.status().code();
    ++log_.ended;
    call.End(std::move(last), /*batch_size=*/1);
  }

  CountdownLog& log_;
  const Signature signature_ = {
      .inputs = {{"from_and_width", DataType::kInt32}},
      .outputs = {{"numbers", DataType::kInt32}}};
};

std::string CountdownFrame(const std::string& id, int32_t from, int32_t width) {
  inference::ModelInferRequest request;
  request.set_model_name("countdown");
  request.set_id(id);
  auto& input = *request.add_inputs();
  input.set_name("from_and_width");
  input.set_datatype("INT32");
  input.add_shape(2);
  input.mutable_contents()->add_int_contents(from);
  input.mutable_contents()->add_int_contents(width);
  const std::string body = request.SerializeAsString();
  return Frame(kData, 0, 1, BigEndian(body.size(), 5) + body);
}

std::string LastFrame() { return Frame(kData, kEndStream, 1, ""); }

// Each as "id number x width", or "id error", and then "." if it is final.
std::vector<std::string> ReadCountdown(const Socket& socket) {
  std::vector<std::string> lines;
  for (const auto& message : ReadStream(socket)) {
    const inference::ModelInferResponse& reply = message.infer_response();
    std::string& line =
        lines.emplace_back(reply.id() + " " + message.error_message());
    for (const std::string& raw : reply.raw_output_contents()) {
      int32_t last = 0;
      std::memcpy(&last, &raw[raw.size() - sizeof(last)], sizeof(last));
      absl::StrAppend(&line, last, "x", raw.size() / sizeof(last));
    }
    if (reply.parameters().at("triton_final_response").bool_param())
      line += ".";
  }
  return lines;
}

void AwaitAtLeast(const std::atomic<int>& count, int least) {
  while (count < least)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

class ServableTest : public ::testing::Test {
 protected:
  // A window of this size takes one reply of this width, but not two.
  static constexpr int kSmallWindow = 6000;
  static constexpr int kWidth = 1000;

  void SetUp() override {
    ASSERT_EQ(Config::Read({}, model->name)->Apply(*model), absl::OkStatus());
    service.repository().Publish(model->name,
                                 {.versions = {{1, {.model = model}}}});
    const auto methods = kserve::Methods();
    const auto routes = kserve::Routes();
    grpc = Listen(GrpcProtocol(service, {methods.begin(), methods.end()}, {}));
    http = Listen(HttpProtocol(service, {routes.begin(), routes.end()}));
  }

  std::unique_ptr<PortListener> Listen(Protocol protocol) {
    return PortListener::Start(
               {.host = "127.0.0.1"},
               {.protocol = std::move(protocol), .max_connections = 10}, counts)
        .value();
  }

  std::string Post(int32_t from) const {
    const std::string body = absl::StrCat(
        R"({"inputs":[{"name":"from_and_width","datatype":"INT32","shape":[2],)",
        R"("data":[)", from, ",3]}]}");
    return AskOverHttp(
        http->endpoints()[0],
        absl::StrCat(
            "POST /v2/models/countdown/infer HTTP/1.0\r\nContent-Length: ",
            body.size(), "\r\n\r\n", body));
  }

  CountdownLog log;
  const std::shared_ptr<Model> model{
      new Model{.name = "countdown",
                .version = "1",
                .servable = std::make_unique<Countdown>(log)}};
  Service service{
      {.runtime = {.threads = 1}, .requests = {.queue_bytes = 4 << 20}}};
  ConnectionCounts counts;
  std::unique_ptr<PortListener> grpc;
  std::unique_ptr<PortListener> http;
};

TEST_F(ServableTest, AStreamGetsEachRequestsRepliesInOrder) {
  const Socket socket(grpc->endpoints()[0]);
  socket.Write(OpenCall("ModelStreamInfer") + CountdownFrame("a", 3, 2) +
               CountdownFrame("b", 0, 1) + CountdownFrame("c", 1, 5000) +
               LastFrame());
  EXPECT_THAT(ReadCountdown(socket),
              ElementsAre("a 3x2", "a 2x2", "a 1x2", "a 0x2.", "b 0x1.",
                          "c 1x5000", "c 0x5000."));
  EXPECT_EQ(model->statistics.totals().successes, 3);
}

TEST_F(ServableTest, RepliesMayBeLargerThanTheTransferBudget) {
  const Socket socket(grpc->endpoints()[0]);
  socket.Write(OpenCall("ModelStreamInfer") +
               CountdownFrame("a", 2, 2'000'000) +
               CountdownFrame("b", 2, 2'000'000) + LastFrame());
  EXPECT_THAT(ReadCountdown(socket),
              ElementsAre("a 2x2000000", "a 1x2000000", "a 0x2000000.",
                          "b 2x2000000", "b 1x2000000", "b 0x2000000."));
}

TEST_F(ServableTest, AnErrorFollowsTheRepliesBeforeIt) {
  const Socket socket(grpc->endpoints()[0]);
  socket.Write(OpenCall("ModelStreamInfer") + CountdownFrame("a", 2, -1) +
               CountdownFrame("b", 0, 1) + LastFrame());
  EXPECT_THAT(ReadCountdown(socket),
              ElementsAre("a 2x1", "a 1x1", "a model \"countdown\": it broke.",
                          "b 0x1."));
}

TEST_F(ServableTest, AClientThatDoesNotReadHoldsBackOnlyItsOwnRequest) {
  const Socket slow(grpc->endpoints()[0]);
  slow.Write(OpenCall("ModelStreamInfer", kSmallWindow) +
             CountdownFrame("a", 100, kWidth) + LastFrame());
  AwaitAtLeast(log.emitted, 2);

  const Socket other(grpc->endpoints()[0]);
  other.Write(OpenCall("ModelStreamInfer") + CountdownFrame("b", 50, kWidth) +
              LastFrame());
  EXPECT_EQ(ReadCountdown(other).size(), 51);
  EXPECT_EQ(log.emitted, 2 + 50);

  slow.Write(Frame(kWindowUpdate, 0, 1, BigEndian(kAmpleWindow, 4)));
  EXPECT_EQ(ReadCountdown(slow).size(), 101);
}

TEST_F(ServableTest, AClientThatLeavesEndsAllItsRequests) {
  {
    const Socket socket(grpc->endpoints()[0]);
    socket.Write(OpenCall("ModelStreamInfer", kSmallWindow) +
                 CountdownFrame("a", 100, kWidth) +
                 CountdownFrame("b", 100, kWidth));
    AwaitAtLeast(log.emitted, 3);
  }
  AwaitAtLeast(log.ended, 2);
  EXPECT_EQ(log.last_error, absl::StatusCode::kCancelled);
  EXPECT_EQ(log.emitted, 3);
  EXPECT_EQ(service.Drain(std::chrono::seconds(60)), 0);
}

TEST_F(ServableTest, AUnaryCallTakesOneReplyAndRefusesSeveral) {
  EXPECT_THAT(Post(0), HasSubstr(R"("shape":[3],"data":[0,0,0])"));
  const std::string refusal = Post(5);
  EXPECT_THAT(refusal, HasSubstr("400 Bad Request"));
  EXPECT_THAT(refusal, HasSubstr("the call must be a stream"));
  EXPECT_EQ(log.emitted, 1);

  const Socket socket(grpc->endpoints()[0]);
  socket.Write(OpenCall("ModelInfer") + CountdownFrame("a", 5, 1) +
               LastFrame());
  EXPECT_TRUE(ReadStream(socket).empty());
  EXPECT_EQ(log.last_error, absl::StatusCode::kInvalidArgument);
  EXPECT_EQ(log.emitted, 2);
}

TEST_F(ServableTest, AnOutputThatIsNotWhereItWasAllocatedIsAnError) {
  EXPECT_THAT(Post(-1), HasSubstr("is not in the memory that was allocated"));
}

TEST_F(ServableTest, AWarmUpTakesEveryReply) {
  const std::string folder =
      absl::StrCat(testing::TempDir(), "inlay_servable_", getpid());
  std::filesystem::create_directories(folder + "/warmup");
  const int32_t sample[] = {4, 1};
  std::ofstream(folder + "/warmup/sample")
      .write(reinterpret_cast<const char*>(sample), sizeof(sample));
  std::ofstream(folder + "/config.pbtxt")
      << R"(model_warmup { inputs { key: "from_and_width" value { dims: 2 input_data_file: "sample" } } })";
  Model warmed{.name = "countdown",
               .servable = std::make_unique<Countdown>(log)};
  EXPECT_EQ(Config::Read({folder + "/config.pbtxt", folder}, warmed.name)
                .value()
                .Apply(warmed),
            absl::OkStatus());
  std::filesystem::remove_all(folder);
  EXPECT_EQ(log.emitted, 4);
  EXPECT_EQ(log.ended, 1);
}

}  // namespace

}  // namespace inlay
