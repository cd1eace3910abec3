// TFLite's operators on sound and other sequences: spectra, and the fused LSTM.
#include <memory>

#include "engine/formats/tflite/call.h"

namespace inlay::tflite {
namespace {

void RealFourier(Call& call) {
  const std::vector<int64_t> lengths = call.Integers(1);
  if (lengths.size() != 2) return call.Fail(Invalid("expected two lengths"));
  const ValueId rows =
      call.Add("DFT",
               {call.Add("Unsqueeze", {call.in(0), call.List({-1})}),
                call.Scalar(lengths[1]), call.Scalar(-2)},
               {{"onesided", int64_t{1}}});
  // A transform of one point changes nothing.
  call.SetParts(
      lengths[0] == 1
          ? call.Add("Slice",
                     {rows, call.List({0}), call.List({1}), call.List({-3})})
          : call.Add("DFT", {rows, call.Scalar(lengths[0]), call.Scalar(-3)}));
}

template <int kPart>
void Part(Call& call) {
  call.Set(call.Add("Gather", {call.parts(0), call.Scalar(kPart)},
                    {{"axis", int64_t{-1}}}));
}

void Magnitude(Call& call) {
  call.Set(call.Add("ReduceL2", {call.parts(0), call.List({-1})},
                    {{"keepdims", int64_t{0}}}));
}

// Its inputs are the turn, a condition, the output and the cell so far, every
// turn's share of the gates, and the recurrent weights. ONNX's LSTM will not
// do, since it cannot bound its cell.
inlay::Subgraph LstmTurn(float cell_limit) {
  const auto graph = std::make_shared<Graph>();
  const Node label{.op = "UNIDIRECTIONAL_SEQUENCE_LSTM"};
  Expansion turn(*graph, label);
  std::vector<ValueId> in(6);
  for (ValueId& input : in) input = graph->AddInput({});
  const ValueId sums =
      turn.Add("Gemm", {in[2], in[5], turn.Add("Gather", {in[4], in[0]})},
               {{"transB", int64_t{1}}});
  const std::vector<ValueId> gates =
      turn.AddMany(4, "Split", {sums}, {{"axis", int64_t{1}}});
  const auto gated = [&](int gate, ValueId x) {
    return turn.Add("Mul", {turn.Add("Sigmoid", {gates[gate]}), x});
  };
  ValueId cell = turn.Add(
      "Add", {gated(0, turn.Add("Tanh", {gates[2]})), gated(1, in[3])});
  if (cell_limit > 0)
    cell =
        turn.Add("Clip", {cell}, {{"min", -cell_limit}, {"max", cell_limit}});
  const ValueId output = gated(3, turn.Add("Tanh", {cell}));
  for (const ValueId result : {in[1], output, cell, output})
    graph->outputs.push_back({{}, result});
  return graph;
}

// Every request starts from a state of zeros, as a new interpreter does.
void SequenceLstm(Call& call) {
  enum Input : uint8_t {
    kWeights = 1,
    kRecurrent = 5,
    kBiases = 12,
    kOutputState = 18,
    kCellState = 19
  };
  const auto& options = call.options<Lstm>();
  bool plain = options.activation() == Activation::Tanh &&
               !options.diagonal() && call.stored(kWeights) != kNoValue &&
               call.is_variable(kOutputState) && call.is_variable(kCellState);
  // Peepholes, a projection and norms.
  for (const size_t i : {9, 10, 11, 16, 17, 20, 21, 22, 23})
    plain &= call.stored(i) == kNoValue;
  if (!plain)
    return call.Fail(
        Unsupported("only the form that Keras makes is supported"));
  const auto joined = [&](size_t i) {
    return call.Add(
        "Concat", {call.in(i), call.in(i + 1), call.in(i + 2), call.in(i + 3)},
        {{"axis", int64_t{0}}});
  };
  const auto swapped = [&](ValueId x) {
    return options.time_major()
               ? x
               : call.Add("Transpose", {x},
                          {{"perm", std::vector<int64_t>{1, 0, 2}}});
  };
  const auto sizes = [&](ValueId x, int64_t axis) {
    return call.Add("Shape", {x}, {{"start", axis}, {"end", axis + 1}});
  };
  const ValueId shares =
      call.Add("Gemm", {swapped(call.in(0)), joined(kWeights), joined(kBiases)},
               {{"transB", int64_t{1}}});
  const ValueId recurrent = joined(kRecurrent);
  const ValueId zeros =
      call.Add("ConstantOfShape",
               {call.Add("Concat", {sizes(shares, 1), sizes(recurrent, 1)},
                         {{"axis", int64_t{0}}})});
  const ValueId outputs = call.NewValue();
  call.AddTo({call.NewValue(), call.NewValue(), outputs}, "Loop",
             {sizes(shares, 0), kNoValue, zeros, zeros, shares, recurrent},
             {{"body", LstmTurn(options.cell_limit())}})
      .captures = 2;
  call.Set(swapped(outputs));
}

constexpr Translation kTranslations[] = {
    {"COMPLEX_ABS", Magnitude},
    {"IMAG", Part<1>},
    {"REAL", Part<0>},
    {"RFFT2D", RealFourier},
    {"UNIDIRECTIONAL_SEQUENCE_LSTM", SequenceLstm},
};

}  // namespace

absl::Span<const Translation> SignalTranslations() { return kTranslations; }

}  // namespace inlay::tflite
