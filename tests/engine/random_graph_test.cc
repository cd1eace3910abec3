// Random graphs of movement, element-wise operators and products, against the
// naive evaluator. INLAY_RANDOM_GRAPHS sets how many, and INLAY_FIRST_SEED
// where to start.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <numeric>
#include <random>

#include "tests/engine/net.h"

namespace inlay {
namespace {

// Values are whole numbers, so that below this every order of summing is exact.
constexpr double kExactLimit = 1 << 18;
constexpr int kMostAxes = 7;
// Tensors stop growing past this many elements.
constexpr int64_t kLarge = 600;

// Builds a graph and computes its answers. The graph depends only on `seed`.
// Sizes come from `variant`, and enter as inputs, unless `fixed` makes them
// constants.
class Case {
 public:
  Case(uint32_t seed, uint32_t variant)
      : form_(seed), sizes_(seed * 7 + variant) {
    constexpr DataType kTypes[] = {DataType::kUint8, DataType::kFloat16,
                                   DataType::kInt64};
    type_ = Form(3) != 0 ? DataType::kFloat32 : kTypes[Form(3)];
    fixed_ = Form(4) == 0;
    for (int64_t i = Form(2); i >= 0; --i)
      Keep(Fresh(RandomShape(Form(kMostAxes + 1))));
    for (int64_t i = Form(10); i >= 0; --i) Keep(Next(Recent()));
    Output(items_.back());
    for (int64_t i = Form(3); i > 0; --i)
      Output(items_[Form(std::ssize(items_))]);
  }

  bool fixed() const { return fixed_; }
  bool exact() const { return exact_; }

  Net net;
  std::vector<Tensor> inputs;
  std::vector<Array> expected;

 private:
  struct Item {
    int rank() const { return array.rank(); }
    int64_t size() const { return std::ssize(array.values); }

    ValueId id;
    Array array;
    ValueId family =
        id;  // Items of one family have one shape in every variant.
  };

  int64_t Form(int64_t below) { return static_cast<int64_t>(form_() % below); }
  int64_t Size(int64_t below) { return static_cast<int64_t>(sizes_() % below); }
  int Axis(const Item& x) { return static_cast<int>(Form(x.rank())); }

  void Keep(Item item) {
    for (const double value : item.array.values)
      exact_ &= std::abs(value) < kExactLimit;
    items_.push_back(std::move(item));
  }
  Item Recent() {
    return items_[Form(3) != 0 ? items_.size() - 1 : Form(std::ssize(items_))];
  }
  void Output(const Item& item) {
    net.Output(item.id, type_);
    expected.push_back(item.array);
  }

  List RandomShape(int64_t rank) {
    List shape;
    while (std::ssize(shape) < rank) {
      const int64_t most = naive::Count(shape) > 40 ? 2 : (rank < 4 ? 20 : 5);
      shape.push_back(Size(40) == 0 ? 0 : 1 + Size(most));
    }
    std::ranges::shuffle(shape, sizes_);
    return shape;
  }

  ValueId Send(Tensor tensor) {
    inputs.push_back(std::move(tensor));
    return net.Input(inputs.back().type());
  }
  ValueId Sizes(const List& list) {
    return fixed_ ? net.Constant(list) : Send(ToTensor(list));
  }
  Item Fresh(const List& shape) {
    Array array = naive::Generate(shape, [&](const List&) { return Size(10); });
    const Tensor tensor = ToTensor(array, type_);
    return {Form(4) == 0 && fixed_ ? net.Constant(tensor) : Send(tensor),
            std::move(array)};
  }
  Item Weights(const List& shape) {
    Array array =
        naive::Generate(shape, [&](const List&) { return Form(5) - 2; });
    return {net.Constant(ToTensor(array)), std::move(array)};
  }
  Item Relative(const Item& x) {
    std::vector<const Item*> family;
    for (const Item& item : items_) {
      if (item.family == x.family) family.push_back(&item);
    }
    return family.empty() ? x : *family[Form(std::ssize(family))];
  }

  Item Next(const Item& x) {
    using Step = Item (Case::*)(const Item&);
    static constexpr Step kSteps[] = {
        &Case::Reshape, &Case::Transpose, &Case::Pack, &Case::Combine,
        &Case::Combine, &Case::Fill, &Case::Expand, &Case::Tile, &Case::Pad,
        // These need an axis.
        &Case::Slice, &Case::SliceBySize, &Case::Split, &Case::Unpack,
        &Case::Reverse, &Case::Roll, &Case::Concat, &Case::Concat,
        &Case::Gather, &Case::Blocks,
        // These need float32 too.
        &Case::Sum, &Case::MatMul, &Case::MatMul, &Case::Conv};
    const int64_t choices =
        x.rank() == 0 ? 9 : (type_ != DataType::kFloat32 ? 19 : 23);
    return (this->*kSteps[Form(choices)])(x);
  }

  Item Reshape(const Item& x) {
    List shape(1 + Form(kMostAxes), 1);
    int64_t rest = x.size();
    for (int64_t factor = 2; rest > 1; ++factor) {
      for (; rest % factor == 0; rest /= factor)
        shape[Size(std::ssize(shape))] *= factor;
    }
    shape[Size(std::ssize(shape))] *= rest;
    return {
        net.Add("Reshape", {x.id, Sizes(shape)}, {{"allowzero", int64_t{1}}}),
        {shape, x.array.values}};
  }

  Item Transpose(const Item& x) {
    List order(x.rank());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, form_);
    return {net.Add("Transpose", {x.id}, {{"perm", order}}),
            naive::Transpose(x.array, order)};
  }

  Item Cut(const Item& x, int axis, int64_t start, int64_t end,
           int64_t step = 1) {
    List positions;
    for (int64_t i = start; step > 0 ? i < end : i > end; i += step)
      positions.push_back(i);
    return {net.Add("Slice",
                    {x.id, Sizes({start}), Sizes({end < 0 ? -9999999 : end}),
                     net.Constant(List{axis}), Sizes({step})}),
            naive::Take(x.array, axis, positions)};
  }

  Item Slice(const Item& x) {
    const int axis = Axis(x);
    const int64_t length = x.array.shape[axis];
    const int64_t step = Size(2) == 0 ? 1 : 1 + Size(3);
    const int64_t margin = Size(length / 2 + 1);
    if (length == 0 || Size(3) != 0)
      return Cut(x, axis, margin, length - Size(length / 3 + 1), step);
    return Cut(x, axis, length - 1 - Size(length / 2 + length % 2), margin - 1,
               -step);
  }

  Item SliceBySize(const Item& x) {
    Array result = x.array;
    List begins;
    List sizes;
    for (int axis = 0; axis < x.rank(); ++axis) {
      const int64_t length = x.array.shape[axis];
      const int64_t begin = Size(length / 2 + 1);
      List positions(length - begin - Size((length - begin) / 3 + 1));
      std::iota(positions.begin(), positions.end(), begin);
      result = naive::Take(result, axis, positions);
      begins.push_back(length > 0 && Size(2) == 0 ? begin - length : begin);
      sizes.push_back(
          begin + std::ssize(positions) == length ? -1 : std::ssize(positions));
    }
    return {net.Add("inlay.SliceBySize", {x.id, Sizes(begins), Sizes(sizes)}),
            result};
  }

  Item Split(const Item& x) {
    const int axis = Axis(x);
    List all(x.array.shape[axis]);
    std::iota(all.begin(), all.end(), 0);
    const int64_t cut = Size(std::ssize(all) + 1);
    const auto ids =
        net.AddMany("Split", {x.id, Sizes({cut, std::ssize(all) - cut})},
                    {{"axis", int64_t{axis}}}, 2);
    Keep(
        {ids[0], naive::Take(x.array, axis, {all.begin(), all.begin() + cut})});
    return {ids[1], naive::Take(x.array, axis, {all.begin() + cut, all.end()})};
  }

  Item Unpack(const Item& whole) {
    const int axis = Axis(whole);
    const Item x = Resize(whole, axis, 2);
    const auto ids =
        net.AddMany("inlay.Unpack", {x.id}, {{"axis", int64_t{axis}}}, 2);
    const int64_t which = Form(2);
    Array part = naive::Take(x.array, axis, {which});
    part.shape.erase(part.shape.begin() + axis);
    return {ids[which], part};
  }

  Item Reverse(const Item& x) {
    const int axis = Axis(x);
    List positions(x.array.shape[axis]);
    std::iota(positions.rbegin(), positions.rend(), 0);
    return {net.Add("inlay.Reverse", {x.id}, {{"axes", List{axis}}}),
            naive::Take(x.array, axis, positions), x.family};
  }

  Item Join(const Item& a, const Item& b, int axis) {
    return {net.Add("Concat", {a.id, b.id}, {{"axis", int64_t{axis}}}),
            naive::Concat(a.array, b.array, axis)};
  }

  Item Roll(const Item& x) {
    const int axis = Axis(x);
    const int64_t by = Size(x.array.shape[axis] + 1);
    const Item rest = Cut(x, axis, by, x.array.shape[axis]);
    Item result = Join(rest, Cut(x, axis, 0, by), axis);
    result.family = x.family;
    return result;
  }

  Item Concat(const Item& x) {
    const int axis = Axis(x);
    List shape = x.array.shape;
    shape[axis] = Size(x.size() > kLarge ? 2 : 4);
    const Item other = Form(3) != 0 ? Relative(x) : Fresh(shape);
    return Form(2) == 0 ? Join(x, other, axis) : Join(other, x, axis);
  }

  Item Pack(const Item& x) {
    if (x.rank() == kMostAxes) return Transpose(x);
    const Item other = Relative(x);
    const int64_t axis = Form(x.rank() + 1);
    Array a = x.array;
    a.shape.insert(a.shape.begin() + axis, 1);
    return {net.Add("inlay.Pack", {x.id, other.id}, {{"axis", axis}}),
            naive::Concat(a, {a.shape, other.array.values},
                          static_cast<int>(axis))};
  }

  Item Gather(const Item& whole) {
    const int axis = Axis(whole);
    const Item x =
        Resize(whole, axis, std::max<int64_t>(whole.array.shape[axis], 1));
    const int64_t length = x.array.shape[axis];
    List positions(Size(x.size() / length > 30 ? 4 : 40));
    for (int64_t& position : positions) position = Size(length);
    List indices = positions;
    for (int64_t& index : indices) index -= Size(2) * length;
    return {
        net.Add("Gather", {x.id, Sizes(indices)}, {{"axis", int64_t{axis}}}),
        naive::Take(x.array, axis, positions)};
  }

  Item Padded(const Item& x, const List& pads, const std::string& mode) {
    const Item fill = Fresh({});
    return {net.Add("Pad", {x.id, Sizes(pads), fill.id}, {{"mode", mode}}),
            naive::Pad(x.array, pads, mode, fill.array.values[0])};
  }

  Item Resize(const Item& x, int axis, int64_t length) {
    List pads(size_t{2} * x.rank());
    pads[axis + x.rank()] = length - x.array.shape[axis];
    return Padded(x, pads, "constant");
  }

  Item Pad(const Item& x) {
    constexpr const char* kModes[] = {"constant", "constant", "edge", "reflect",
                                      "wrap"};
    const std::string mode = kModes[Form(5)];
    List pads(size_t{2} * x.rank());
    for (int i = 0; i < 3 && x.rank() > 0; ++i) {
      const int64_t slot = Size(std::ssize(pads));
      const int64_t length = x.array.shape[slot % x.rank()];
      if (length == 0 && mode != "constant") continue;
      const int64_t most_cut = std::max<int64_t>(length - 1, 0) / 2;
      pads[slot] =
          Size(4) == 0 || x.size() > kLarge ? -Size(most_cut + 1) : Size(6);
    }
    return Padded(x, pads, mode);
  }

  Item Tile(const Item& x) {
    List repeats(x.rank(), 1);
    if (x.rank() > 0 && x.size() < kLarge)
      repeats[Size(x.rank())] = Size(20) == 0 ? 0 : 2 + Size(2);
    return {net.Add("Tile", {x.id, Sizes(repeats)}),
            naive::Tile(x.array, repeats)};
  }

  Item Expand(const Item& x) {
    List shape = x.array.shape;
    if (x.rank() < kMostAxes) shape.insert(shape.begin(), 1);
    for (int64_t& extent : shape) {
      if (extent == 1 && naive::Count(shape) < kLarge) extent += Size(3);
    }
    return {net.Add("Expand", {x.id, Sizes(shape)}),
            naive::Generate(shape, [&](const List& i) { return x.array[i]; })};
  }

  Item Fill(const Item& x) {
    if (Form(2) == 0) {
      return {net.Add("inlay.ZerosLike", {x.id}),
              {x.array.shape, std::vector<double>(x.size())},
              x.family};
    }
    const Item value = Fresh({});
    return {net.Add("inlay.Fill", {net.Add("Shape", {x.id}), value.id}),
            {x.array.shape, std::vector(x.size(), value.array.values[0])},
            x.family};
  }

  Item Blocks(const Item& x) {
    const int first = 1 + static_cast<int>(Form(2));
    if (x.rank() <= first) return Reshape(x);
    List block(1 + Form(std::min(x.rank() - first, 3)));
    List margins;
    for (size_t i = 0; i < block.size(); ++i) {
      block[i] = x.size() > kLarge ? 1 : 1 + Size(3);
      margins.push_back(Size(block[i]));
      margins.push_back(
          (block[i] - (x.array.shape[first + i] + margins.back()) % block[i]) %
          block[i]);
    }
    const Attributes layout = {{"layout", first == 1 ? "NHWC" : "NCHW"}};
    const std::vector<ValueId> operands = {x.id, Sizes(block), Sizes(margins)};
    Item batched = {net.Add("inlay.SpaceToBatchND", operands, layout),
                    naive::SpaceToBatch(x.array, first, block, margins)};
    if (Form(2) == 0) return batched;
    if (Form(2) == 0) batched = Combine(batched);
    return {net.Add("inlay.BatchToSpaceND",
                    {batched.id, operands[1], operands[2]}, layout),
            naive::BatchToSpace(batched.array, first, block, margins),
            x.family};
  }

  Item Combine(const Item& x) {
    List shape(x.array.shape.begin() + Form(x.rank() + 1), x.array.shape.end());
    for (int64_t& extent : shape) extent = Size(3) == 0 ? 1 : extent;
    const Item other = Form(2) == 0 ? Relative(x) : Fresh(shape);
    using Function = double (*)(double, double);
    static constexpr std::pair<const char*, Function> kOps[] = {
        {"Max", [](double a, double b) { return std::max(a, b); }},
        {"Min", [](double a, double b) { return std::min(a, b); }},
        {"Add", [](double a, double b) { return a + b; }},
        {"Add", [](double a, double b) { return a + b; }},
        {"Sub", [](double a, double b) { return a - b; }},
        {"Mul", [](double a, double b) { return a * b; }}};
    const auto [name, op] = kOps[Form(SizeOf(type_) >= 4 ? 6 : 2)];
    const auto& [a, b] = Form(2) == 0 ? std::tie(x, other) : std::tie(other, x);
    return {net.Add(name, {a.id, b.id}), naive::Combine(a.array, b.array, op),
            x.family};
  }

  Item Sum(const Item& x) {
    const int axis = Axis(x);
    return {net.Add("ReduceSum", {x.id, net.Constant(List{axis})}),
            naive::Sum(x.array, axis)};
  }

  Item MatMul(const Item& x) {
    if (x.rank() < 2) return Expand(x);
    if (Form(2) == 0) {
      const int64_t depth = 1 + Form(20);
      const Item a = Resize(x, x.rank() - 1, depth);
      const Item b = Weights({depth, 1 + Form(20)});
      return {net.Add("MatMul", {a.id, b.id}), naive::MatMul(a.array, b.array)};
    }
    // By a relative's transpose, cut down so that the result stays small.
    List order(x.rank());
    std::iota(order.begin(), order.end(), 0);
    std::swap(order.back(), order.end()[-2]);
    const Item b = Cut(Relative(x), x.rank() - 2, 0,
                       std::min<int64_t>(x.array.shape.end()[-2], 9));
    return {net.Add("MatMul",
                    {x.id, net.Add("Transpose", {b.id}, {{"perm", order}})}),
            naive::MatMul(x.array, naive::Transpose(b.array, order))};
  }

  Item Conv(const Item& any) {
    if (any.rank() < 3 || any.rank() > 4) return Reshape(any);
    const int64_t groups = 1 + Form(3);
    const int64_t pad = Form(2);
    List shape(any.rank(), 1 + 2 * pad);
    shape[0] = groups * (1 + Form(2));
    shape[1] = 1 + Form(2);
    Item x = Resize(any, 1, groups * shape[1]);
    for (int i = 2; i < x.rank(); ++i) {
      x = Resize(x, i, std::clamp<int64_t>(x.array.shape[i], 1, 9));
    }
    const Item weights = Weights(shape);
    const List pads(size_t{2} * (x.rank() - 2), pad);
    return {net.Add("Conv", {x.id, weights.id},
                    {{"group", groups}, {"pads", pads}}),
            naive::Conv(x.array, weights.array, groups, pad)};
  }

  std::mt19937 form_;
  std::mt19937 sizes_;
  DataType type_;
  bool fixed_;
  bool exact_ = true;
  std::vector<Item> items_;
};

uint32_t Setting(const char* name, uint32_t otherwise) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoul(text) : otherwise;
}

TEST(RandomGraphs, AgreeWithTheNaiveEvaluator) {
  const uint32_t first = Setting("INLAY_FIRST_SEED", 0);
  const uint32_t count = Setting("INLAY_RANDOM_GRAPHS", 3000);
  uint32_t compared = 0;
  for (uint32_t seed = first; seed < first + count; ++seed) {
    std::vector<Case> cases = {Case(seed, 0)};
    const auto session = cases[0].net.Load();
    ASSERT_TRUE(session.ok()) << "seed " << seed << ": " << session.status();
    if (!cases[0].fixed()) {
      cases.emplace_back(seed, 1);
      cases.push_back(cases[0]);
    }
    compared += cases[0].exact() ? 1 : 0;
    for (const Case& example : cases) {
      const auto outputs = Infer(**session, example.inputs);
      ASSERT_TRUE(outputs.ok()) << "seed " << seed << ": " << outputs.status();
      if (!example.exact()) continue;
      ASSERT_EQ(*outputs, example.expected) << "seed " << seed;
    }
  }
  EXPECT_GE(compared, count * 0.95);
}

}  // namespace
}  // namespace inlay
