#include "engine/session.h"

#include <gtest/gtest.h>

#include <atomic>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <new>
#include <sstream>
#include <thread>

#include "engine/ops/registry.h"
#include "engine/rewrite/rewrite.h"
#include "engine/run/run.h"
#include "tests/engine/net.h"

namespace {
std::atomic<int64_t> allocations = 0;
}  // namespace

// The sanitizer must see every allocation itself.
#ifndef __SANITIZE_ADDRESS__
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

// Values with no pattern, so that the order of a sum shows in its last bits.
Tensor Noise(const List& shape) {
  double x = 0;
  return ToTensor(
      naive::Generate(shape, [&](const List&) { return std::sin(x += 1.7); }));
}

// Reaches every kind of command, in two segments. It takes [1, 8, h, w].
Net EveryCommand() {
  Net net;
  const Attributes padded = {{"pads", List{1, 1, 1, 1}}};
  ValueId x = net.Add("Conv", {net.Input(), net.Constant(Noise({80, 8, 3, 3}))},
                      padded);
  x = net.Add("Conv", {x, net.Constant(Noise({80, 1, 3, 3}))},
              {{"group", int64_t{80}}});
  x = net.Add("MaxPool", {x}, {{"kernel_shape", List{2, 2}}});
  x = net.Add(
      "Transpose",
      {net.Add("Reshape", {net.Add("Tanh", {x}), net.Constant(List{80, -1})})});
  x = net.Add(
      "MatMul",
      {net.Add("Softmax", {net.Add("MatMul", {x, net.Add("Transpose", {x})})}),
       x});
  const ValueId sums = net.Add("ReduceSum", {x, net.Constant(List{1})},
                               {{"keepdims", int64_t{0}}});
  return net
      .Output(net.Add("Compress", {x, net.Add("Relu", {sums})},
                      {{"axis", int64_t{0}}}))
      .Output(x);
}

TEST(Session, AnswersHaveTheSameBitsAtAnyThreadCount) {
  const Tensor image = Noise({1, 8, 25, 22});
  std::vector<std::vector<Array>> answers;
  for (const int threads : {1, 2, 3, 5}) {
    Runtime runtime({.threads = threads});
    answers.push_back(
        Infer(*EveryCommand().Load(runtime).value(), {image}).value());
    EXPECT_EQ(answers.back(), answers[0]) << threads << " threads";
  }
}

TEST(Session, LargeTensorsAreDividedAmongThreadsWithoutGaps) {
  const Array x = naive::Generate(
      {3, 130, 301}, [](List i) { return (i[0] + i[1] * i[2]) % 11; });
  const Array weights = Iota({301, 70}, -10000);
  Array small = weights;
  for (double& w : small.values) w = std::fmod(w, 5);
  const List pads = {0, 2, 1, 1, 0, 3};
  Net net;
  const ValueId input = net.Input();
  const ValueId turned =
      net.Add("Transpose", {net.Add("Pad", {input, net.Constant(pads)})});
  net.Output(turned).Output(net.Add("Add", {turned, turned}));
  net.Output(net.Add("MatMul", {input, net.Constant(ToTensor(small))}));
  const Array expected =
      naive::Transpose(naive::Pad(x, pads, "constant", 0), {2, 1, 0});
  Runtime runtime({.threads = 3});
  EXPECT_EQ(
      Infer(*net.Load(runtime).value(), {ToTensor(x)}).value(),
      (std::vector{expected,
                   naive::Combine(expected, expected,
                                  [](double a, double b) { return a + b; }),
                   naive::MatMul(x, small)}));
}

TEST(Session, ManyThreadsMayCallAtOnceWhilePlansAreEvicted) {
  Runtime runtime({.threads = 2, .cache_bytes = 100'000});
  const auto session = EveryCommand().Load(runtime).value();
  std::vector<Tensor> images;
  std::vector<std::vector<Array>> expected;
  for (int64_t side = 5; side < 13; ++side) {
    images.push_back(Noise({1, 8, side, side + 2}));
    expected.push_back(
        Infer(*EveryCommand().Load().value(), {images.back()}).value());
  }
  std::vector<std::jthread> callers(6);
  for (size_t t = 0; t < callers.size(); ++t) {
    callers[t] = std::jthread([&, t] {
      for (size_t i = t; i < t + 40; ++i) {
        EXPECT_EQ(Infer(*session, {images[i % 8]}).value(), expected[i % 8]);
      }
    });
  }
}

TEST(Session, AWarmRunAllocatesOnlyItsListOfOutputs) {
#ifdef __SANITIZE_ADDRESS__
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
  EXPECT_EQ(allocations - warm, 1);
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

TEST(Run, CanPauseBetweenCommandsWhileAnotherRuns) {
  Graph graph = EveryCommand().graph();
  ASSERT_TRUE(Rewrite(graph, 1 << 30).ok());
  Cache cache(1 << 20);
  Planner planner(std::move(graph), cache, 1 << 30);
  ThreadPool pool(2);
  WorkspacePool workspaces(2);
  const RunOptions options;
  const std::vector<NamedTensor> inputs[] = {Named({Noise({1, 8, 9, 9})}),
                                             Named({Noise({1, 8, 7, 12})})};
  std::vector<inlay::Run> runs;
  for (const auto& input : inputs) {
    runs.push_back(
        Run::Start(planner, pool, workspaces.Take(), input, options).value());
  }
  while (!runs[0].done() || !runs[1].done()) {
    for (inlay::Run& run : runs) {
      if (!run.done())
        std::jthread([&] {
          pool.Join([&] { EXPECT_TRUE(run.Step().ok()); });
        }).join();
    }
  }
  for (int i = 0; i < 2; ++i) {
    EXPECT_EQ(ToArray(std::move(runs[i]).TakeOutputs()[0]),
              Infer(*EveryCommand().Load().value(), {inputs[i][0].tensor})
                  .value()[0]);
  }
}

TEST(Session, StopsWhenCancelledOrLate) {
  const auto session = EveryCommand().Load().value();
  const std::vector<NamedTensor> inputs = Named({Noise({1, 8, 9, 9})});
  std::atomic<bool> cancelled = false;
  std::vector<float> memory(1 << 16);
  RunOptions options{.cancelled = &cancelled};
  options.allocate_output = [&](int, size_t) {  // By now it is under way.
    cancelled = true;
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
  net.Output(net.AddMany("MaxPool", {x}, {{"kernel_shape", List{2}}}, 2)[1]);
  EXPECT_PRED3(
      Says, net.Load().status(), StatusCode::kUnimplemented,
      "Alpha, MaxPool with output 1, Relu with attribute \"slope\", Zeta");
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

TEST(Docs, NameEveryOperator) {
  std::stringstream text;
  text << std::ifstream(INLAY_OPERATORS_DOC).rdbuf();
  for (const OpDef* def : AllOps()) {
    EXPECT_NE(text.str().find(absl::StrCat("`", def->name, "`")),
              std::string::npos)
        << def->name;
  }
}

}  // namespace
}  // namespace inlay
