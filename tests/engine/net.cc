#include "tests/engine/net.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/match.h"
#include "engine/kernels/scalar.h"
#include "engine/tensor/status.h"
#include "engine/tensor/types.h"

namespace inlay {

Tensor ToTensor(const Array& array, DataType type) {
  Tensor tensor =
      Tensor::Allocate(type, {array.shape.begin(), array.shape.end()}).value();
  VisitType(type, [&]<typename T>(T) {
    std::ranges::transform(array.values, tensor.mutable_data<T>(),
                           scalar::Cast<T, double>);
  });
  return tensor;
}

Tensor ToTensor(const List& list) {
  return Tensor::Of<int64_t>({std::ssize(list)}, list);
}

Array ToArray(const Tensor& tensor) {
  Array array{{tensor.shape().begin(), tensor.shape().end()}};
  VisitType(tensor.type(), [&]<typename T>(T) {
    for (const T value : tensor.values<T>())
      array.values.push_back(scalar::Cast<double>(value));
  });
  return array;
}

Tensor Noise(const List& shape, double seed) {
  Tensor tensor =
      Tensor::Allocate(DataType::kFloat32, Shape(shape.begin(), shape.end()))
          .value();
  std::generate_n(tensor.mutable_data<float>(), tensor.size(),
                  [&] { return std::sin(seed += 1.7); });
  return tensor;
}

Runtime& SharedRuntime() {
  static Runtime runtime({.threads = 2});
  return runtime;
}

ValueId Net::Input(DataType type) {
  return graph_.AddInput({absl::StrCat(graph_.inputs.size()), type});
}

ValueId Net::Add(const std::string& op, std::vector<ValueId> inputs,
                 Attributes attributes) {
  return AddMany(op, std::move(inputs), std::move(attributes), 1)[0];
}

std::vector<ValueId> Net::AddMany(const std::string& op,
                                  std::vector<ValueId> inputs,
                                  Attributes attributes, int outputs) {
  Node node{.op = op,
            .opset = 21,
            .inputs = std::move(inputs),
            .attributes = std::move(attributes),
            .position = static_cast<int>(graph_.nodes.size())};
  for (int i = 0; i < outputs; ++i) node.outputs.push_back(graph_.AddValue());
  graph_.nodes.push_back(std::move(node));
  return graph_.nodes.back().outputs;
}

Net& Net::Output(ValueId value, DataType type) {
  graph_.outputs.push_back(
      {{absl::StrCat("out", graph_.outputs.size()), type}, value});
  return *this;
}

absl::StatusOr<std::unique_ptr<Session>> Net::Load(Runtime& runtime) const {
  return Session::FromGraph(graph_, runtime);
}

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

std::vector<NamedTensor> Named(const std::vector<Tensor>& inputs) {
  std::vector<NamedTensor> named;
  for (const Tensor& input : inputs)
    named.push_back({absl::StrCat(named.size()), input});
  return named;
}

absl::StatusOr<std::vector<Array>> Infer(const Session& session,
                                         const std::vector<Tensor>& inputs) {
  INLAY_ASSIGN_OR_RETURN(const std::vector<Tensor> outputs,
                         session.Run(Named(inputs)));
  std::vector<Array> arrays;
  for (const Tensor& output : outputs) arrays.push_back(ToArray(output));
  return arrays;
}

absl::StatusOr<std::vector<Array>> RunOp(const std::string& op,
                                         const std::vector<Tensor>& inputs,
                                         Attributes attributes, int outputs,
                                         DataType type) {
  Net net;
  std::vector<ValueId> operands;
  for (const Tensor& input : inputs)
    operands.push_back(net.Input(input.type()));
  for (const ValueId value :
       net.AddMany(op, operands, std::move(attributes), outputs)) {
    net.Output(value, type);
  }
  INLAY_ASSIGN_OR_RETURN(const auto session, net.Load());
  return Infer(*session, inputs);
}

bool Says(const absl::Status& status, absl::StatusCode code,
          const std::string& text) {
  return status.code() == code && absl::StrContains(status.message(), text);
}

}  // namespace inlay
