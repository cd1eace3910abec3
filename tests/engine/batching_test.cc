// Jobs that run in one batch keep the bits that they have alone.
#include <gtest/gtest.h>

#include <deque>

#include "tests/engine/jobs.h"

namespace inlay {
namespace {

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
  ExpectSameBitsInBatches(SmallEncoder(), inputs);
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

}  // namespace
}  // namespace inlay
