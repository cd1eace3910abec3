#include "engine/formats/trees/booster.h"

#include <fstream>
#include <utility>

#include "engine/graph/forest_node.h"
#include "engine/graph/type_codes.h"
#include "engine/tensor/status.h"

namespace inlay {
namespace {

class BoosterGraph {
 public:
  explicit BoosterGraph(const Booster& booster) : booster_(booster) {}

  absl::StatusOr<Graph> Build(const std::optional<FilOptions>& fil) && {
    const Forest& forest = booster_.forest;
    const ValueId input = graph_.AddInput(
        {fil ? "input__0" : "input", fil ? DataType::kFloat32 : forest.sum_type,
         std::vector<Dim>{kRows, {forest.features}}});
    if (booster_.classes == Booster::Classes::kSecondOfTwo &&
        forest.targets != 1)
      return Invalid("a binary objective has ", forest.targets, " targets");
    INLAY_ASSIGN_OR_RETURN(ValueId sums, AddForest(nodes_, input, forest));
    if (booster_.divisor != 1) sums = With("Div", sums, booster_.divisor);
    const ValueId prediction = Linked(sums);
    if (fil) {
      INLAY_RETURN_IF_ERROR(AddFilOutput(prediction, *fil));
    } else {
      AddOutputs(prediction);
    }
    return std::move(graph_);
  }

 private:
  static inline const Dim kRows = {Dim::kAny, "rows"};

  ValueId With(const char* op, ValueId x, double number) {
    return nodes_.Add(op, {x, nodes_.Like(x, number)});
  }
  ValueId Squeezed(ValueId x) {
    return nodes_.Add("Squeeze", {x, nodes_.List({1})});
  }
  ValueId Step(ValueId x, double threshold) {
    return nodes_.Add("CastLike", {With("Greater", x, threshold), x});
  }
  ValueId Highest(ValueId x) {
    return nodes_.Add("ArgMax", {x}, {{"axis", int64_t{1}}});
  }
  ValueId BothClasses(ValueId second) {
    return nodes_.Add(
        "Concat", {nodes_.Add("Sub", {nodes_.Like(second, 1), second}), second},
        {{"axis", int64_t{1}}});
  }

  ValueId Linked(ValueId x) {
    using enum Booster::Link;
    switch (booster_.link) {
      case kSigmoid:
        return nodes_.Add("Sigmoid", {x});
      case kSoftmax:
        return nodes_.Add("Softmax", {x});
      case kExp:
        return nodes_.Add("Exp", {x});
      case kSoftplus:
        return nodes_.Add("Softplus", {x});
      case kSignedSquare:
        return nodes_.Add("Mul", {x, nodes_.Add("Abs", {x})});
      case kStep:
        return Step(x, 0);
      default:
        return x;
    }
  }

  void AddOutputs(ValueId prediction) {
    const DataType type = booster_.forest.sum_type;
    int64_t width = booster_.forest.targets;
    if (booster_.classes == Booster::Classes::kNone) {
      graph_.outputs = {
          {{"prediction", type,
            width == 1 ? std::vector{kRows} : std::vector<Dim>{kRows, {width}}},
           width == 1 ? Squeezed(prediction) : prediction}};
      return;
    }
    if (booster_.classes == Booster::Classes::kSecondOfTwo) {
      prediction = BothClasses(prediction);
      width = 2;
    }
    graph_.outputs = {
        {{"label", DataType::kInt64, std::vector{kRows}},
         Squeezed(Highest(prediction))},
        {{"probabilities", type, std::vector<Dim>{kRows, {width}}},
         prediction}};
  }

  // As in Triton, an output of one column has no axis for it, though its config
  // does. So its rank is left open.
  absl::Status AddFilOutput(ValueId result, const FilOptions& fil) {
    int64_t width = booster_.forest.targets;
    if (fil.classifies && !fil.gives_probabilities) {
      result = std::exchange(width, 1) == 1 ? Step(result, fil.threshold)
                                            : Highest(result);
    } else if (fil.gives_probabilities && width == 1 && fil.width == 2) {
      result = BothClasses(result);
      width = 2;
    }
    if (fil.width != 0 && fil.width != width)
      return Invalid("its config gives output__0 ", fil.width,
                     " columns, but with those parameters the model has ",
                     width);
    result = nodes_.Add("Cast", {result}, {{"to", kFloat32Code}});
    graph_.outputs = {{{"output__0", DataType::kFloat32},
                       width == 1 ? Squeezed(result) : result}};
    return absl::OkStatus();
  }

  const Booster& booster_;
  Graph graph_;
  const Node whole_ = {.op = "Booster", .name = "trees"};
  Expansion nodes_{graph_, whole_};
};

}  // namespace

absl::StatusOr<std::string> ReadBoosterFile(ModelSource& source) {
  // Parsed, and then as a forest and its layout, a trained model takes up to
  // this many times its file.
  constexpr int64_t kGrowth = 6;
  if (const absl::Status room = source.charge.Add(kGrowth * source.size);
      !room.ok())
    return Annotate(room, "while it is parsed");
  std::string bytes(source.size, '\0');
  if (!std::ifstream(source.path, std::ios::binary)
           .read(bytes.data(), source.size))
    return Invalid("it could not be read to its end");
  if (bytes.starts_with("\xEF\xBB\xBF")) bytes.erase(0, 3);
  return bytes;
}

absl::StatusOr<Graph> GraphOf(const Booster& booster,
                              const ModelSource& source) {
  return BoosterGraph(booster).Build(source.options.fil);
}

}  // namespace inlay
