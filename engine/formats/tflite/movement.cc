// TFLite's operators that move data, or that give shapes.
#include "engine/formats/tflite/call.h"
#include "engine/tensor/sizes.h"

namespace inlay::tflite {
namespace {

template <Word kOp>
void Measure(Call& call) {
  const ValueId shape = call.Add("Shape", {call.stored(0)});
  call.Set(call.AsDeclared(call.Add(kOp.text, {shape})));
}

void ReshapeOp(Call& call) {
  // As in TFLite, the input counts only if it is a list.
  const bool given = call.stored(1) != kNoValue && call.shape(1).size() == 1;
  std::vector<int64_t> listed = Listed(call.options<Reshape>().shape());
  // That is how old converters wrote a scalar's.
  if (listed == std::vector<int64_t>{0}) listed.clear();
  const ValueId shape = given ? call.in(1) : call.List(listed);
  const Attributes literal = {{"allowzero", int64_t{1}}};
  if (!call.is_complex(0))
    return call.Set(call.Add("Reshape", {call.in(0), shape}, literal));
  const ValueId with_parts =
      call.Add("Concat", {shape, call.Add("CastLike", {call.List({2}), shape})},
               {{"axis", int64_t{0}}});
  call.SetParts(call.Add("Reshape", {call.parts(0), with_parts}, literal));
}

void SqueezeOp(Call& call) {
  const bool complex = call.is_complex(0);
  const ValueId x = complex ? call.parts(0) : call.in(0);
  std::vector<int32_t> axes;
  for (const int32_t axis : SpanOf(call.options<Squeeze>().axes()))
    axes.push_back(complex && axis < 0 ? std::max(axis, -kMaxRank) - 1 : axis);
  const ValueId listed =
      call.graph().AddConstant(Tensor::Of<int32_t>({std::ssize(axes)}, axes));
  const ValueId result =
      call.Add("Squeeze", {x, DistinctAxes(call, listed, x)});
  if (complex) {
    call.SetParts(result);
  } else {
    call.Set(result);
  }
}

void TransposeOp(Call& call) {
  call.Set(call.Add("Transpose", {call.in(0)}, {{"perm", call.Integers(1)}}));
}

void ConcatOp(Call& call) {
  const auto& options = call.options<Concat>();
  call.Set(call.Activated(
      call.Add("Concat", call.all(), {{"axis", int64_t{options.axis()}}}),
      options.activation()));
}

void PackOp(Call& call) {
  call.Set(call.Add("inlay.Pack", call.all(),
                    {{"axis", int64_t{call.options<Pack>().axis()}}}));
}

void UnpackOp(Call& call) {
  call.SetAll(call.AddMany(call.output_count(), "inlay.Unpack", call.all(),
                           {{"axis", int64_t{call.options<Unpack>().axis()}}}));
}

void Split(Call& call) {
  call.SetAll(call.AddMany(call.output_count(), "Split", {call.in(1)},
                           {{"axis", call.Integer(0)}}));
}

// One size may be -1, for the rest.
void SplitBySizes(Call& call) {
  const int64_t axis = call.Integer(2);
  const ValueId x = call.in(0);
  const ValueId sizes = AsInt64(call, call.in(1));
  const ValueId length =
      call.Add("Gather", {call.Add("Shape", {x}), call.Scalar(axis)});
  const ValueId rest = call.Add(
      "Sub", {length, call.Add("ReduceSum", {call.Add("Relu", {sizes})})});
  const ValueId settled = call.Add(
      "Where", {call.Add("Equal", {sizes, call.Scalar(-1)}), rest, sizes});
  call.SetAll(call.AddMany(call.output_count(), "Split", {x, settled},
                           {{"axis", axis}}));
}

// The pads come as a pair for each axis.
void Pad(Call& call) {
  call.Set(call.Add(
      "Pad", {call.in(0), call.Add("Transpose", {call.in(1)}), call.in(2)}));
}

void MirrorPadOp(Call& call) {
  if (call.options<MirrorPad>().symmetric()) {
    const std::vector<int64_t> pads = call.shape(1);
    if (pads.size() != 2)
      return call.Fail(Invalid("expected a pair of pads for each axis"));
    return call.Set(PadSymmetrically(call, call.in(0), call.in(1), pads[0]));
  }
  call.Set(call.Add("Pad", {call.in(0), call.Add("Transpose", {call.in(1)})},
                    {{"mode", "reflect"}}));
}

void StridedSliceOp(Call& call) {
  const auto& options = call.options<StridedSlice>();
  const ValueId end = options.end_is_offset()
                          ? call.Add("Add", {call.in(1), call.in(2)})
                          : call.in(2);
  call.Set(call.Add("inlay.StridedSlice",
                    {call.in(0), call.in(1), end, call.in(3)},
                    MasksOf(options)));
}

void Range(Call& call) {
  call.Set(call.has_real_output()
               ? FloatRange(call, call.in(0), call.in(1), call.in(2))
               : call.Add("Range", call.all()));
}

// The shape that two shapes broadcast to. No element is ever made.
void BroadcastArgs(Call& call) {
  const ValueId one = call.Add("Expand", {call.Scalar(0), call.in(0)});
  call.Set(call.AsDeclared(
      call.Add("Shape", {call.Add("Expand", {one, call.in(1)})})));
}

void MatrixDiag(Call& call) {
  const ValueId x = call.in(0);
  const ValueId row = call.Add("Unsqueeze", {x, call.List({-2})});
  // Only its shape is used.
  const ValueId square =
      call.Add("Equal", {row, call.Add("Unsqueeze", {x, call.List({-1})})});
  call.Set(call.Add(
      "Where", {call.Add("EyeLike", {square}), row, NumberLike(call, 0, x)}));
}

void MatrixSetDiag(Call& call) {
  const ValueId x = call.in(0);
  const ValueId missing = call.Add(
      "Sub", {SizeAlong(call, x, -1), SizeAlong(call, call.in(1), -1)});
  const ValueId row =
      call.Add("Pad", {call.in(1), Joined(call, {call.List({0}), missing}),
                       kNoValue, call.List({-1})});
  call.Set(
      call.Add("Where", {call.Add("EyeLike", {call.Add("Equal", {x, x})}),
                         call.Add("Unsqueeze", {row, call.List({-2})}), x}));
}

constexpr Translation kMovementTranslations[] = {
    {"BROADCAST_ARGS", BroadcastArgs},
    {"BROADCAST_TO", OnStored<As<"Expand">>},
    {"CONCATENATION", ConcatOp},
    {"DENSIFY", OnStored<As<"Identity">>},
    {"EXPAND_DIMS", OnStored<As<"Unsqueeze">>},
    {"FILL", OnStored<As<"inlay.Fill">>},
    {"MATRIX_DIAG", MatrixDiag},
    {"MATRIX_SET_DIAG", OnStored<MatrixSetDiag>},
    {"MIRROR_PAD", OnStored<MirrorPadOp>},
    {"PACK", PackOp},
    {"PAD", Pad},
    {"PADV2", Pad},
    {"RANGE", Range},
    {"RANK", Measure<"Size">},
    {"RESHAPE", OnStored<ReshapeOp>},
    {"REVERSE_V2", OnStored<As<"inlay.Reverse">>},
    {"SHAPE", Measure<"Identity">},
    {"SLICE", OnStored<As<"inlay.SliceBySize">>},
    {"SPLIT", OnStored<Split>},
    {"SPLIT_V", OnStored<SplitBySizes>},
    {"SQUEEZE", OnStored<SqueezeOp>},
    {"STRIDED_SLICE", OnStored<StridedSliceOp>},
    {"TILE", OnStored<As<"Tile">>},
    {"TRANSPOSE", OnStored<TransposeOp>},
    {"UNPACK", OnStored<UnpackOp>},
    {"ZEROS_LIKE", As<"inlay.ZerosLike">},
};

}  // namespace

absl::Span<const Translation> MovementTranslations() {
  return kMovementTranslations;
}

}  // namespace inlay::tflite
