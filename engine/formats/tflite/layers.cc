// TFLite's products, and its operators on images. Those are channels-last, as
// they are in the engine's memory, so the transposes around them cost nothing.
#include "engine/formats/tflite/call.h"

namespace inlay::tflite {
namespace {

using List = std::vector<int64_t>;

ValueId Permuted(Call& call, ValueId x, List order) {
  return call.Add("Transpose", {x}, {{"perm", std::move(order)}});
}

ValueId Image(Call& call, size_t i = 0) {
  return Permuted(call, call.in(i), {0, 3, 1, 2});
}

void SetImage(Call& call, ValueId x) {
  call.Set(Permuted(call, x, {0, 2, 3, 1}));
}

template <typename Options>
Attributes WindowOf(const Options& options) {
  return {
      {"auto_pad", options.padding() == Padding::Same ? "SAME_UPPER" : "VALID"},
      {"strides", List{options.stride_y(), options.stride_x()}}};
}

// The convolution of `call`, on `image`. `changes` replace its attributes.
ValueId Convolved(Call& call, ValueId image, Attributes changes = {}) {
  const auto add = [&](const auto& options, ValueId weights) {
    changes.merge(WindowOf(options));
    changes.emplace("dilations",
                    List{options.dilation_y(), options.dilation_x()});
    return call.Activated(
        call.Add("Conv", {image, weights, call.in(2)}, changes),
        options.activation());
  };
  const List input = call.shape(0);
  const List filter = call.shape(1);
  if (input.size() != 4 || filter.size() != 4 || filter[3] < 1) {
    call.Fail(Invalid("expected an image and a filter of four axes"));
    return image;
  }
  const bool depthwise = call.name() == "DEPTHWISE_CONV_2D";
  changes["group"] = depthwise ? input[3] : input[3] / filter[3];
  return depthwise ? add(call.options<Depthwise>(),
                         Permuted(call, call.in(1), {3, 0, 1, 2}))
                   : add(call.options<Conv>(), Image(call, 1));
}

void Convolution(Call& call) { SetImage(call, Convolved(call, Image(call))); }

template <typename Options>
bool IsPlain(const Options& options) {
  return options.padding() == Padding::Valid && options.stride_x() == 1 &&
         options.stride_y() == 1 && options.dilation_x() == 1 &&
         options.dilation_y() == 1;
}

// Older converters write a dilated convolution as one between the two shuffles
// of blocks. Returns false if `last` does not end such a chain.
bool SetDilated(Call& last) {
  std::optional<Call> conv = last.Producer(0, {"CONV_2D", "DEPTHWISE_CONV_2D"});
  std::optional<Call> first =
      conv ? conv->Producer(0, {"SPACE_TO_BATCH_ND"}) : std::nullopt;
  if (!first ||
      !(conv->name() == "CONV_2D" ? IsPlain(conv->options<Conv>())
                                  : IsPlain(conv->options<Depthwise>())) ||
      !first->is_constant(1) || !first->is_constant(2) ||
      !last.is_constant(1) || !last.is_constant(2)) {
    return false;
  }
  const List block = first->Integers(1);
  const List pads = first->Integers(2);
  const List crops = last.Integers(2);
  if (block != last.Integers(1) || block.size() != 2 || pads.size() != 4 ||
      crops.size() != 4 || std::ranges::min(crops) < 0 ||
      !std::ranges::equal(pads, crops, std::greater_equal()))
    return false;
  const auto kept = [&](int i) { return pads[i] - crops[i]; };
  SetImage(last,
           Convolved(*conv, Image(*first),
                     {{"auto_pad", "NOTSET"},
                      {"dilations", block},
                      {"pads", List{kept(0), kept(2), kept(1), kept(3)}}}));
  return true;
}

void BatchToSpace(Call& call) {
  if (!SetDilated(call)) As<"inlay.BatchToSpaceND">(call);
}

void TransposedConvolution(Call& call) {
  const auto& options = call.options<TransposedConv>();
  Attributes attributes = WindowOf(options);
  if (const List shape = call.is_constant(0) ? call.Integers(0) : List();
      shape.size() == 4) {
    attributes["output_shape"] = List{shape[1], shape[2]};
  }
  const ValueId sums = call.Add(
      "ConvTranspose",
      {Image(call, 2), Permuted(call, call.in(1), {3, 0, 1, 2}), call.in(3)},
      attributes);
  const ValueId result =
      Permuted(call, call.Activated(sums, options.activation()), {0, 2, 3, 1});
  // A shape that is computed can only be checked.
  call.Set(call.is_constant(0) ? result
                               : call.Add("Reshape", {result, call.in(0)}));
}

void Convolution3D(Call& call) {
  const auto& options = call.options<Conv3D>();
  Attributes attributes = WindowOf(options);
  attributes["strides"] =
      List{options.stride_z(), options.stride_y(), options.stride_x()};
  attributes["dilations"] =
      List{options.dilation_z(), options.dilation_y(), options.dilation_x()};
  const ValueId sums =
      call.Add("Conv",
               {Permuted(call, call.in(0), {0, 4, 1, 2, 3}),
                Permuted(call, call.in(1), {4, 3, 0, 1, 2}), call.in(2)},
               attributes);
  call.Set(Permuted(call, call.Activated(sums, options.activation()),
                    {0, 2, 3, 4, 1}));
}

template <Word kOp>
void Pooling(Call& call) {
  const auto& options = call.options<Pool>();
  Attributes attributes = WindowOf(options);
  attributes["kernel_shape"] = List{options.height(), options.width()};
  SetImage(call, call.Activated(call.Add(kOp.text, {Image(call)}, attributes),
                                options.activation()));
}

template <typename Options>
void Resize(Call& call) {
  constexpr bool kNearest = std::is_same_v<Options, Nearest>;
  const auto& options = call.options<Options>();
  const char* centred = kNearest ? "tf_half_pixel_for_nn" : "half_pixel";
  const char* transform = options.align_corners() ? "align_corners"
                          : options.half_pixel()  ? centred
                                                  : "asymmetric";
  SetImage(
      call,
      call.Add("Resize", {Image(call), kNoValue, kNoValue, call.in(1)},
               {{"axes", List{2, 3}},
                {"inlay.by_steps", int64_t{kNearest}},
                {"mode", kNearest ? "nearest" : "linear"},
                {"coordinate_transformation_mode", transform},
                {"nearest_mode",
                 options.align_corners() ? "round_prefer_ceil" : "floor"}}));
}

template <Word kOp, typename Options>
void Blocks(Call& call) {
  SetImage(call,
           call.Add(kOp.text, {Image(call)},
                    {{"blocksize", int64_t{call.options<Options>().block()}}}));
}

void LocalNormalization(Call& call) {
  const auto& options = call.options<LocalNorm>();
  const int64_t size = 2 * int64_t{options.radius()} + 1;
  SetImage(call,
           call.Add("LRN", {Image(call)},
                    {{"size", size},
                     {"alpha", options.alpha() * static_cast<float>(size)},
                     {"beta", options.beta()},
                     {"bias", options.bias()}}));
}

void FullyConnected(Call& call) {
  const auto& options = call.options<Dense>();
  const List weights = call.shape(1);
  if (options.weights_format() != 0 || weights.size() != 2)
    return call.Fail(
        Unsupported("only a plain matrix of weights is supported"));
  const ValueId rows =
      options.keeps_rank()
          ? call.in(0)
          : call.Add("Reshape", {call.in(0), call.List({-1, weights[1]})});
  call.Set(call.Activated(call.Add("Gemm", {rows, call.in(1), call.in(2)},
                                   {{"transB", int64_t{1}}}),
                          options.activation()));
}

void BatchMatMul(Call& call) {
  const auto& options = call.options<BatchProduct>();
  const auto operand = [&](size_t i, bool transposed) {
    return transposed ? call.Add("inlay.MoveAxis", {call.in(i)},
                                 {{"from", int64_t{-1}}, {"to", int64_t{-2}}})
                      : call.in(i);
  };
  call.Set(call.Add("MatMul", {operand(0, options.transposes_a()),
                               operand(1, options.transposes_b())}));
}

constexpr Translation kTranslations[] = {
    {"AVERAGE_POOL_2D", Pooling<"AveragePool">},
    {"BATCH_MATMUL", BatchMatMul},
    {"BATCH_TO_SPACE_ND", BatchToSpace},
    {"CONV_2D", Convolution},
    {"CONV_3D", Convolution3D},
    {"DEPTHWISE_CONV_2D", Convolution},
    {"DEPTH_TO_SPACE", Blocks<"DepthToSpace", DepthToSpace>},
    {"FULLY_CONNECTED", FullyConnected},
    {"LOCAL_RESPONSE_NORMALIZATION", LocalNormalization},
    {"MAX_POOL_2D", Pooling<"MaxPool">},
    {"RESIZE_BILINEAR", Resize<Bilinear>},
    {"RESIZE_NEAREST_NEIGHBOR", Resize<Nearest>},
    {"SPACE_TO_BATCH_ND", As<"inlay.SpaceToBatchND">},
    {"SPACE_TO_DEPTH", Blocks<"SpaceToDepth", SpaceToDepth>},
    {"TRANSPOSE_CONV", TransposedConvolution},
};

}  // namespace

absl::Span<const Translation> LayerTranslations() { return kTranslations; }

}  // namespace inlay::tflite
