// Logical commands: all that an operator may emit.
//
// A step works on flat tensors, which have a type and an element count but no
// shape. Each operand is a view that lists its elements in the step's own
// order, so broadcasting, transposing and windowing are no concern of the
// step's. As operators emit them, one step writes each tensor, whole. No step
// is empty.
#ifndef ENGINE_LOWER_STEP_H_
#define ENGINE_LOWER_STEP_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "engine/geometry/padded_image.h"
#include "engine/geometry/view.h"
#include "engine/kernels/epilogue.h"
#include "engine/kernels/gemm/gemm.h"
#include "engine/kernels/map_program.h"
#include "engine/kernels/normalize.h"
#include "engine/kernels/number_format.h"
#include "engine/kernels/recurrent_cell.h"
#include "engine/kernels/reduce.h"
#include "engine/kernels/routine.h"

namespace inlay {

using TensorId = int;
// For an optional operand that is left out, and for one with no elements.
inline constexpr TensorId kNoTensor = -1;

struct Operand {
  bool present() const { return tensor != kNoTensor; }
  bool operator==(const Operand&) const = default;

  TensorId tensor = kNoTensor;
  View view;
};

// A virtual tensor: inputs[i] and outputs[i] are the two sides of one region.
// Its readers look through it if they can, and it is copied only if not.
struct MoveStep {
  // If not null, it is always copied, for this reason.
  const char* reason = nullptr;
  // If not 0, there is one region, and the step is dropped if its input already
  // lies in contiguous runs of this length.
  int64_t run = 0;
  // If `shape` is not empty, the output has that shape, and takes the memory
  // order of input `leader`, which has `leader_shape` and the same rank.
  Shape shape;
  Shape leader_shape;
  int leader = 0;
};

struct MapStep {
  MapProgram program;
};

// The input is [results, length].
struct ReduceStep {
  ReduceOp op;
  int64_t length;
};

// The input and output are [rows, length]; the scale and bias are [length].
struct NormalizeStep {
  enum Input : uint8_t { kIn, kScale, kBias };

  NormalizeOp op;
  int64_t length;
  float epsilon = 0;
};

// The inputs of the steps that have an epilogue. Those after the residual come
// only with NumberFormat::kInt8: three like the bias, which may repeat one
// value along the columns, and two single values.
enum WeightedInput : uint8_t {
  kRows,
  kWeights,
  kBias,
  kResidual,
  kWeightZero,
  kSumBias,
  kColumnScale,
  kRowZero,
  kRowScale,
  kWeightedInputs
};

// Rows are [batch, rows, depth], and weights [batch, depth, columns]. The bias
// is [batch, columns]. The residual and the output are [batch, rows, columns].
struct MatMulStep {
  int64_t batch;
  int64_t depth;
  int64_t columns;
  NumberFormat format = NumberFormat::kFloat32;
  // Whether the weights are instead the bytes of that format's panels.
  bool has_panels = false;
  Epilogue epilogue;
  const GemmKernel* kernel = nullptr;  // SelectKernels sets these two.
  GemmBlocking blocking = {};
};

// Depthwise: rows are [pixels, taps, channels], weights [taps, channels], the
// bias [channels], and the output [pixels, channels]. There is no residual.
// With no weights, it takes the largest tap.
struct WindowStep {
  int64_t taps;
  int64_t channels;
  // With floats, each channel may sum a group of this many. The weights are
  // then [group, taps, channels].
  int64_t group = 1;
  NumberFormat format = NumberFormat::kFloat32;  // Or kInt8.
  Epilogue epilogue;
};

// The data is [outer, extent, slice], the indices are int64, and the output is
// [outer, indices, slice].
struct IndexStep {
  enum Input : uint8_t { kData, kIndices };

  int64_t extent;
  int64_t slice;
};

// softmax(q k scale + biases) v, which only fusion makes. Each operand is a
// matrix for each head, as in AttentionBlock.
struct AttentionStep {
  enum Input : uint8_t { kQueries, kKeys, kValues, kBiases };

  // The rows and columns of an input's matrices.
  std::pair<int64_t, int64_t> SidesOf(size_t input) const {
    if (input == kKeys) return {depth, keys};
    if (input == kValues) return {keys, width};
    return {queries, input == kQueries ? depth : keys};
  }

  int64_t queries;
  int64_t depth;
  int64_t keys;
  int64_t width;
  float scale = 1;
  bool zeroes_nan = false;
  NumberFormat format = NumberFormat::kFloat32;  // Or kBFloat16.
};

// One direction of a recurrent layer. With G gates:
//
//   the inputs      [timesteps, batch, G width]
//   each weight     [width, its product's columns]
//   each state      [batch, width]
//   the mask        [timesteps, batch], of bool
//   the bias        [width]
//   the output      [timesteps, batch, width]
//   the sums        [batch, G width]
//
// Where the mask is false, a series keeps its states and gives zeros. The sums,
// and a GRU's c, are only room to work in.
struct RecurrentStep {
  enum Input : uint8_t {
    kInputs,
    kStateWeights,
    kCandidateWeights,
    kInitialH,
    kInitialC,
    kMask,
    kCandidateBias
  };
  enum Output : uint8_t { kOut, kH, kC, kSums };

  CellKind kind;
  int64_t timesteps;
  int64_t batch;
  int64_t width;
  bool backwards;
  // Of h, and for CellKind::kGruResetBefore, then of c. They are kept apart, so
  // as not to enlarge every step.
  std::vector<MatMulStep> products;
};

struct CallStep {
  std::shared_ptr<const Routine> routine;
};

// SelectKernels makes the next two, of products that have a quicker way.

// A product whose rows are the 3 x 3 windows, one pixel apart, of some images.
struct WinogradStep {
  int64_t height;  // In windows.
  int64_t width;
  int64_t channels;
  int64_t filters;
  Epilogue epilogue;
  const GemmKernel* kernel;
  int64_t block_tiles;
};

struct Step;

// Its parts have the operands: a product, a window, and perhaps a product.
struct FusedBlockStep {
  PaddedImage image;
  float fill;
  int64_t tile_rows;
  std::vector<Step> parts;
};

struct Step {
  template <typename T>
  T* As() {
    return std::get_if<T>(&op);
  }
  template <typename T>
  const T* As() const {
    return std::get_if<T>(&op);
  }

  bool removed() const { return op.index() == 0; }
  void Remove() { op = std::monostate(); }

  std::variant<std::monostate, MoveStep, MapStep, ReduceStep, NormalizeStep,
               MatMulStep, WindowStep, IndexStep, AttentionStep, RecurrentStep,
               CallStep, WinogradStep, FusedBlockStep>
      op;
  absl::InlinedVector<Operand, 4> inputs;
  absl::InlinedVector<Operand, 1> outputs;
  int node = -1;  // The index of the graph node that it came from.
  // Whether it does more rows of the same work as the step before.
  bool continues = false;
};

// Whether it is a product or a window of NumberFormat::kInt8.
inline bool IsInt8(const Step& step) {
  if (const auto* product = step.As<MatMulStep>())
    return product->format == NumberFormat::kInt8;
  const auto* window = step.As<WindowStep>();
  return window != nullptr && window->format == NumberFormat::kInt8;
}

// A step that copies `from` into the whole of the tensor `to`, in order.
inline Step CopyStep(Operand from, TensorId to, const char* reason = nullptr) {
  Step step{MoveStep{reason}};
  step.outputs.push_back({to, View::Dense(from.view.size())});
  step.inputs.push_back(std::move(from));
  return step;
}

}  // namespace inlay

#endif  // ENGINE_LOWER_STEP_H_
