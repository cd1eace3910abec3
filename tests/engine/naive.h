// A plain array, and operators written straight from their definitions, one
// element at a time. It shares no logic with the engine.
#ifndef TESTS_ENGINE_NAIVE_H_
#define TESTS_ENGINE_NAIVE_H_

#include <cstdint>
#include <functional>
#include <iosfwd>
#include <string>
#include <vector>

namespace inlay::naive {

using List = std::vector<int64_t>;

struct Array {
  int rank() const { return static_cast<int>(shape.size()); }
  // Broadcasts: extra leading indices, and those on axes of 1, are ignored.
  double operator[](const List& index) const;
  bool operator==(const Array&) const = default;

  List shape;
  std::vector<double> values;
};
std::ostream& operator<<(std::ostream& out, const Array& array);

int64_t Count(const List& shape);
Array Generate(const List& shape, const std::function<double(List)>& element);
// first, first + 1, ...
Array Iota(const List& shape, double first = 0);

Array Combine(const Array& a, const Array& b, double (*op)(double, double));
Array Transpose(const Array& x, const List& order);
// The listed positions along one axis.
Array Take(const Array& x, int axis, const List& positions);
Array Concat(const Array& a, const Array& b, int axis);
Array Tile(const Array& x, const List& repeats);
// `pads` has all the befores, then all the afters. Cuts come first.
Array Pad(const Array& x, const List& pads, const std::string& mode,
          double fill);
Array Sum(const Array& x, int axis);
// Of [..., rows, depth] by [depth, columns] or by the same batch.
Array MatMul(const Array& a, const Array& b);
// One spatial axis or more, stride 1, with `pad` zeros on every side.
Array Conv(const Array& x, const Array& weights, int64_t groups, int64_t pad);

// The blocked axes start at `first`. `margins` is before, after, before, ...
Array SpaceToBatch(const Array& x, int first, const List& block,
                   const List& margins);
Array BatchToSpace(const Array& x, int first, const List& block,
                   const List& margins);

}  // namespace inlay::naive

#endif  // TESTS_ENGINE_NAIVE_H_
