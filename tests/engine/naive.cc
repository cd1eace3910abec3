#include "tests/engine/naive.h"

#include <algorithm>
#include <ostream>

namespace inlay::naive {

double Array::operator[](const List& index) const {
  int64_t at = 0;
  for (size_t i = 0; i < shape.size(); ++i) {
    const int64_t position = index[index.size() - shape.size() + i];
    at = at * shape[i] + (shape[i] == 1 ? 0 : position);
  }
  return values.at(at);
}

std::ostream& operator<<(std::ostream& out, const Array& array) {
  out << "shape";
  for (const int64_t extent : array.shape) out << ' ' << extent;
  out << ':';
  for (size_t i = 0; i < std::min<size_t>(array.values.size(), 64); ++i) {
    out << ' ' << array.values[i];
  }
  return out;
}

int64_t Count(const List& shape) {
  int64_t count = 1;
  for (const int64_t extent : shape) count *= extent;
  return count;
}

Array Generate(const List& shape, const std::function<double(List)>& element) {
  Array result{shape};
  List index(shape.size());
  for (int64_t left = Count(shape); left > 0; --left) {
    result.values.push_back(element(index));
    for (size_t i = index.size(); i-- > 0 && ++index[i] == shape[i];)
      index[i] = 0;
  }
  return result;
}

Array Iota(const List& shape, double first) {
  return Generate(shape, [&](const List&) { return first++; });
}

Array Combine(const Array& a, const Array& b, double (*op)(double, double)) {
  List shape(std::max(a.rank(), b.rank()), 1);
  for (const Array* x : {&a, &b}) {
    for (int i = 1; i <= x->rank(); ++i) {
      if (x->shape.end()[-i] != 1) shape.end()[-i] = x->shape.end()[-i];
    }
  }
  return Generate(shape, [&](const List& i) { return op(a[i], b[i]); });
}

Array Transpose(const Array& x, const List& order) {
  List shape;
  for (const int64_t axis : order) shape.push_back(x.shape[axis]);
  return Generate(shape, [&](const List& index) {
    List source(index.size());
    for (size_t i = 0; i < index.size(); ++i) source[order[i]] = index[i];
    return x[source];
  });
}

Array Take(const Array& x, int axis, const List& positions) {
  List shape = x.shape;
  shape[axis] = std::ssize(positions);
  return Generate(shape, [&](List index) {
    index[axis] = positions[index[axis]];
    return x[index];
  });
}

Array Concat(const Array& a, const Array& b, int axis) {
  List shape = a.shape;
  shape[axis] += b.shape[axis];
  return Generate(shape, [&](List index) {
    if (index[axis] < a.shape[axis]) return a[index];
    index[axis] -= a.shape[axis];
    return b[index];
  });
}

Array Tile(const Array& x, const List& repeats) {
  List shape = x.shape;
  for (int i = 0; i < x.rank(); ++i) shape[i] *= repeats[i];
  return Generate(shape, [&](List index) {
    for (int i = 0; i < x.rank(); ++i) index[i] %= x.shape[i];
    return x[index];
  });
}

Array Pad(const Array& x, const List& pads, const std::string& mode,
          double fill) {
  List shape = x.shape;
  for (int i = 0; i < x.rank(); ++i) shape[i] += pads[i] + pads[i + x.rank()];
  return Generate(shape, [&](List index) {
    for (int i = 0; i < x.rank(); ++i) {
      const int64_t low = std::max<int64_t>(-pads[i], 0);
      const int64_t high =
          x.shape[i] - 1 + std::min<int64_t>(pads[i + x.rank()], 0);
      int64_t& at = index[i] -= pads[i];
      while (at < low || at > high) {
        if (mode == "constant") return fill;
        if (mode == "edge" || low == high) {
          at = std::clamp(at, low, high);
        } else if (mode == "wrap") {
          at += at < low ? high - low + 1 : low - high - 1;
        } else {
          at = 2 * (at < low ? low : high) - at;
        }
      }
    }
    return x[index];
  });
}

Array Sum(const Array& x, int axis) {
  List shape = x.shape;
  shape[axis] = 1;
  return Generate(shape, [&](List index) {
    double sum = 0;
    for (; index[axis] < x.shape[axis]; ++index[axis]) sum += x[index];
    return sum;
  });
}

Array MatMul(const Array& a, const Array& b) {
  List shape = a.shape;
  shape.back() = b.shape.back();
  return Generate(shape, [&](const List& index) {
    List left = index;
    List right = index;
    double sum = 0;
    for (int64_t k = 0; k < a.shape.back(); ++k) {
      left.back() = right.end()[-2] = k;
      sum += a[left] * b[right];
    }
    return sum;
  });
}

Array Conv(const Array& x, const Array& weights, int64_t groups, int64_t pad) {
  List shape = x.shape;
  shape[1] = weights.shape[0];
  for (int i = 2; i < x.rank(); ++i) shape[i] += 2 * pad - weights.shape[i] + 1;
  List filter_shape = weights.shape;
  filter_shape[0] = 1;
  return Generate(shape, [&](const List& index) {
    double sum = 0;
    Generate(filter_shape, [&](List tap) {
      List source = index;
      source[1] = index[1] / (shape[1] / groups) * weights.shape[1] + tap[1];
      for (int i = 2; i < x.rank(); ++i) {
        source[i] += tap[i] - pad;
        if (source[i] < 0 || source[i] >= x.shape[i]) return sum;
      }
      tap[0] = index[1];
      return sum += x[source] * weights[tap];
    });
    return sum;
  });
}

Array SpaceToBatch(const Array& x, int first, const List& block,
                   const List& margins) {
  List shape = x.shape;
  shape[0] *= Count(block);
  for (size_t i = 0; i < block.size(); ++i) {
    shape[first + i] =
        (shape[first + i] + margins[2 * i] + margins[2 * i + 1]) / block[i];
  }
  return Generate(shape, [&](List index) {
    int64_t offsets = index[0] / x.shape[0];
    index[0] %= x.shape[0];
    for (size_t i = block.size(); i-- > 0; offsets /= block[i]) {
      int64_t& at = index[first + i];
      at = at * block[i] + offsets % block[i] - margins[2 * i];
      if (at < 0 || at >= x.shape[first + i]) return 0.0;
    }
    return x[index];
  });
}

Array BatchToSpace(const Array& x, int first, const List& block,
                   const List& margins) {
  List shape = x.shape;
  shape[0] /= Count(block);
  for (size_t i = 0; i < block.size(); ++i) {
    shape[first + i] =
        shape[first + i] * block[i] - margins[2 * i] - margins[2 * i + 1];
  }
  return Generate(shape, [&](List index) {
    int64_t offsets = 0;
    for (size_t i = 0; i < block.size(); ++i) {
      const int64_t at = index[first + i] + margins[2 * i];
      offsets = offsets * block[i] + at % block[i];
      index[first + i] = at / block[i];
    }
    index[0] += offsets * shape[0];
    return x[index];
  });
}

}  // namespace inlay::naive
