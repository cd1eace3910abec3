// TFLite's operators that move data, or that give shapes.
#include "engine/formats/tflite/call.h"

namespace inlay::tflite {
namespace {

template <Word kOp>
void Measure(Call& call) {
  const ValueId shape = call.Add("Shape", {call.stored(0)});
  call.Set(call.Add("Cast", {call.Add(kOp.text, {shape})},
                    {{"to", call.output_type()}}));
}

void ReshapeOp(Call& call) {
  // As in TFLite, the input counts only if it is a list.
  const bool given = call.stored(1) != kNoValue && call.shape(1).size() == 1;
  const ValueId shape =
      given ? call.in(1) : call.List(Listed(call.options<Reshape>().shape()));
  const Attributes literal = {{"allowzero", int64_t{1}}};
  if (!call.is_complex(0))
    return call.Set(call.Add("Reshape", {call.in(0), shape}, literal));
  const ValueId with_parts =
      call.Add("Concat", {shape, call.Add("CastLike", {call.List({2}), shape})},
               {{"axis", int64_t{0}}});
  call.SetParts(call.Add("Reshape", {call.parts(0), with_parts}, literal));
}

void SqueezeOp(Call& call) {
  std::vector<int64_t> axes = Listed(call.options<Squeeze>().axes());
  if (!call.is_complex(0))
    return call.Set(call.Add("Squeeze", {call.in(0), call.List(axes)}));
  for (int64_t& axis : axes) axis -= axis < 0;
  call.SetParts(call.Add("Squeeze", {call.parts(0), call.List(axes)}));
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
  const ValueId sizes = call.Add("CastLike", {call.in(1), call.Scalar(0)});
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
  if (call.options<MirrorPad>().symmetric())
    call.Fail(Unsupported("symmetric padding is not supported"));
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

// Unlike ONNX's, a negative index is out of range. This makes it `size`.
ValueId FromTheStart(Call& call, ValueId indices, ValueId size) {
  const ValueId negative = call.Add("Less", {indices, call.Number(0, indices)});
  return call.Add("Where",
                  {negative, call.Add("CastLike", {size, indices}), indices});
}

ValueId Taken(Call& call, ValueId data, ValueId indices, int64_t axis) {
  const ValueId size =
      call.Add("Gather", {call.Add("Shape", {data}), call.Scalar(axis)});
  return call.Add("Gather", {data, FromTheStart(call, indices, size)},
                  {{"axis", axis}});
}

void GatherOp(Call& call) {
  const auto& options = call.options<Gather>();
  const int64_t batch_axes = options.batch_axes();
  if (batch_axes == 0)
    return call.Set(Taken(call, call.in(0), call.in(1), options.axis()));
  if (batch_axes != options.axis())
    call.Fail(Unsupported("batch_dims is supported only when it is the axis"));
  call.Set(call.Add(
      "GatherND",
      {call.in(0), call.Add("Unsqueeze", {call.in(1), call.List({-1})})},
      {{"batch_dims", batch_axes}}));
}

void EmbeddingLookup(Call& call) {
  call.Set(Taken(call, call.in(1), call.in(0), 0));
}

void OneHotOp(Call& call) {
  const ValueId safe = FromTheStart(call, call.in(0), call.in(1));
  call.Set(call.Add(
      "OneHot",
      {safe, call.in(1), call.Add("inlay.Pack", {call.in(3), call.in(2)})},
      {{"axis", int64_t{call.options<OneHot>().axis()}}}));
}

void Where(Call& call) {
  call.Set(call.Add("Transpose", {call.Add("NonZero", call.all())}));
}

void MatrixDiag(Call& call) {
  const ValueId x = call.in(0);
  const ValueId row = call.Add("Unsqueeze", {x, call.List({-2})});
  // Only its shape is used.
  const ValueId square =
      call.Add("Equal", {row, call.Add("Unsqueeze", {x, call.List({-1})})});
  call.Set(call.Add("Where",
                    {call.Add("EyeLike", {square}), row, call.Number(0, x)}));
}

constexpr Translation kTranslations[] = {
    {"BROADCAST_TO", As<"Expand">},
    {"CONCATENATION", ConcatOp},
    {"EMBEDDING_LOOKUP", EmbeddingLookup},
    {"EXPAND_DIMS", As<"Unsqueeze">},
    {"FILL", As<"inlay.Fill">},
    {"GATHER", GatherOp},
    {"GATHER_ND", As<"GatherND">},
    {"MATRIX_DIAG", MatrixDiag},
    {"MIRROR_PAD", MirrorPadOp},
    {"ONE_HOT", OneHotOp},
    {"PACK", PackOp},
    {"PAD", Pad},
    {"PADV2", Pad},
    {"RANGE", As<"Range">},
    {"RANK", Measure<"Size">},
    {"RESHAPE", ReshapeOp},
    {"REVERSE_V2", As<"inlay.Reverse">},
    {"SHAPE", Measure<"Identity">},
    {"SLICE", As<"inlay.SliceBySize">},
    {"SPLIT", Split},
    {"SPLIT_V", SplitBySizes},
    {"SQUEEZE", SqueezeOp},
    {"STRIDED_SLICE", StridedSliceOp},
    {"TILE", As<"Tile">},
    {"TRANSPOSE", TransposeOp},
    {"UNPACK", UnpackOp},
    {"WHERE", Where},
    {"ZEROS_LIKE", As<"inlay.ZerosLike">},
};

}  // namespace

absl::Span<const Translation> MovementTranslations() { return kTranslations; }

}  // namespace inlay::tflite
