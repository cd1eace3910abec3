#include "engine/session.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <new>
#include <stop_token>

#include "absl/base/config.h"
#include "tests/engine/net.h"

namespace {
// For each thread, since the runtime's others allocate as they start, which may
// be at any time. A run's caller does all that its helpers do.
thread_local int64_t allocations = 0;
}  // namespace

// The sanitizer must see every allocation itself.
#ifndef ABSL_HAVE_ADDRESS_SANITIZER
void* operator new(size_t size) {
  ++allocations;
  return std::malloc(size);
}
void* operator new(size_t size, std::align_val_t alignment,
                   const std::nothrow_t&) noexcept {
  ++allocations;
  return std::aligned_alloc(static_cast<size_t>(alignment), size);
}
#endif

namespace inlay {
namespace {

using absl::StatusCode;

TEST(Session, AWarmRunAllocatesOnlyWhatLeavesASegment) {
#ifdef ABSL_HAVE_ADDRESS_SANITIZER
  GTEST_SKIP() << "allocations are not counted under the sanitizer";
#endif
  const auto session = EveryCommand().Load().value();
  const std::vector<NamedTensor> inputs = Named({Noise({1, 8, 25, 22})});
  std::vector<std::vector<float>> memory(2, std::vector<float>(1 << 16));
  RunOptions options;
  options.allocate_output = [&](int output, size_t) {
    return memory[output].data();
  };
  const int64_t cold = allocations;
  ASSERT_TRUE(session->Run(inputs, options).ok());
  const int64_t warm = allocations;
  const auto outputs = session->Run(inputs, options);
  // The list of outputs; and two tensors between segments, each with its owner.
  EXPECT_LE(allocations - warm, 5);
  EXPECT_GT(warm - cold, 100);
  EXPECT_EQ(outputs.value()[1].data<float>(), memory[1].data());
}

TEST(Session, ShapeArithmeticLeavesNoCommand) {
  Net net;
  const ValueId x = net.Input();
  const ValueId rows =
      net.Add("Gather", {net.Add("Shape", {x}), net.Constant(List{0})});
  const ValueId shape =
      net.Add("Concat", {net.Add("Add", {rows, rows}), net.Constant(List{-1})},
              {{"axis", int64_t{0}}});
  const auto session =
      net.Output(net.Add("Relu", {net.Add("Reshape", {x, shape})}))
          .Load()
          .value();
  const std::vector<SegmentReport> report =
      session->Explain(Named({Noise({3, 4})})).value();
  ASSERT_EQ(report.size(), 1);
  ASSERT_EQ(report[0].commands.size(), 1);
  EXPECT_EQ(report[0].planned_nodes, 4);
  EXPECT_EQ(report[0].views,
            std::vector<std::string>{"Reshape node at position 4"});
  EXPECT_EQ(report[0].arena_bytes, 0);
}

TEST(Session, ALargeValueThatDecidesNoShapeIsComputedOnEachRun) {
  Net net;
  const ValueId x = net.Input();
  const ValueId mask = net.Add("Exp", {net.Add("EyeLike", {x})});
  const auto session = net.Output(net.Add("Add", {x, mask})).Load().value();
  const auto planned = [&](int64_t side) {
    return session->Explain(Named({Noise({side, side})}))
        .value()[0]
        .planned_nodes;
  };
  EXPECT_EQ(planned(100), 2);
  EXPECT_EQ(planned(600), 0);
  EXPECT_LT(session->cache_stats().plans.bytes, 1 << 20);
}

TEST(Session, StopsWhenCancelledOrLate) {
  const auto session = EveryCommand().Load().value();
  const std::vector<NamedTensor> inputs = Named({Noise({1, 8, 9, 9})});
  std::stop_source client;
  std::vector<float> memory(1 << 16);
  RunOptions options{.stop = client.get_token()};
  options.allocate_output = [&](int, size_t) {  // By now it is under way.
    client.request_stop();
    return memory.data();
  };
  EXPECT_EQ(session->Run(inputs, options).status().code(),
            StatusCode::kCancelled);
  EXPECT_EQ(session->Run(inputs, {.deadline = std::chrono::steady_clock::now()})
                .status()
                .code(),
            StatusCode::kDeadlineExceeded);
  EXPECT_TRUE(session->Run(inputs).ok());
}

TEST(Session, RefusesARequestWhoseTensorsTogetherPassTheMemoryLimit) {
  Runtime runtime({.threads = 1, .memory_limit = 6000});
  Net net;
  const ValueId x = net.Input();
  const auto session = net.Output(net.Add("Relu", {x}))
                           .Output(net.Add("Neg", {x}))
                           .Load(runtime)
                           .value();
  EXPECT_PRED3(Says, Infer(*session, {Noise({1000})}).status(),
               StatusCode::kResourceExhausted,
               "needs 8000 bytes, over the memory limit of 6000");
}

TEST(Session, ListsEverythingUnsupportedAtOnce) {
  Net net;
  ValueId x = net.Add("Zeta", {net.Add("Alpha", {net.Input()})});
  x = net.Add("Relu", {x}, {{"slope", 1.0F}});
  net.Output(net.AddMany("Tanh", {x}, {}, 2)[1]);
  EXPECT_PRED3(
      Says, net.Load().status(), StatusCode::kUnimplemented,
      "Alpha, Relu with attribute \"slope\", Tanh with output 1, Zeta");
}

TEST(Session, RefusesMalformedNodes) {
  const Tensor x = Noise({2});
  const auto invalid = StatusCode::kInvalidArgument;
  EXPECT_PRED3(Says, RunOp("Add", {x}).status(), invalid,
               "input 1 is required");
  EXPECT_PRED3(Says, RunOp("Relu", {x, x}).status(), invalid,
               "at most 1 inputs, got 2");
  EXPECT_PRED3(Says, RunOp("Concat", {x}).status(), invalid,
               "\"axis\" is required");
  EXPECT_PRED3(Says, RunOp("Concat", {x}, {{"axis", 0.0F}}).status(), invalid,
               "to be int, got float");
  EXPECT_PRED3(Says, RunOp("Shape", {x}).status(), invalid,
               "declared as float32");
}

}  // namespace
}  // namespace inlay
