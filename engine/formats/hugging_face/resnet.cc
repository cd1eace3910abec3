// ResNet: He et al., 2015.
#include "engine/formats/hugging_face/architectures.h"

namespace inlay {
namespace {

constexpr char kResNetDefaults[] = R"({
    "depths": [3, 4, 6, 3], "downsample_in_bottleneck": false,
    "downsample_in_first_stage": false, "embedding_size": 64,
    "hidden_act": "relu", "hidden_sizes": [256, 512, 1024, 2048],
    "layer_type": "bottleneck"})";

class ResNetWriter {
 public:
  ResNetWriter(LayerWriter& layers, const JsonValue& config)
      : layers_(layers), config_(config) {}

  ValueId Classify(ValueId pixels, int64_t labels) {
    width_ = config_["embedding_size"].Int(1, kMaxWidth);
    ValueId x = Activate(
        Convolve("embedder.embedder", pixels, image::kChannels, width_, 7, 2));
    x = layers_.Add("MaxPool", {x},
                    {{"kernel_shape", std::vector<int64_t>{3, 3}},
                     {"pads", std::vector<int64_t>(4, 1)},
                     {"strides", std::vector<int64_t>{2, 2}}});
    const std::vector<JsonValue> widths = config_["hidden_sizes"].Items();
    const std::vector<JsonValue> depths = config_["depths"].Items();
    if (widths.empty() || widths.size() != depths.size())
      config_["depths"].Expected("a list as long as hidden_sizes");
    for (size_t stage = 0; stage < depths.size() && IsOk(); ++stage) {
      const bool halves =
          stage > 0 || config_["downsample_in_first_stage"].Bool();
      for (int64_t i = 0; i < depths[stage].Int(1, kMaxLayers) && IsOk(); ++i) {
        x = Block(absl::StrCat("encoder.stages.", stage, ".layers.", i), x,
                  widths[stage].Int(1, kMaxWidth), halves && i == 0 ? 2 : 1);
      }
    }
    x = layers_.Add("Flatten", {layers_.Add("GlobalAveragePool", {x})});
    return layers_.Linear("classifier.1", x, width_, labels);
  }

 private:
  bool IsOk() const { return layers_.status().ok() && config_.status().ok(); }

  ValueId Activate(ValueId x) {
    return layers_.Activate(config_["hidden_act"], x);
  }

  // With its batch norm.
  ValueId Convolve(const std::string& name, ValueId x, int64_t inputs,
                   int64_t outputs, int64_t side, int64_t stride) {
    x = layers_.Add("Conv",
                    {x, layers_.Weight(name + ".convolution",
                                       {outputs, inputs, side, side})},
                    {{"pads", std::vector<int64_t>(4, side / 2)},
                     {"strides", std::vector<int64_t>(2, stride)}});
    std::vector<ValueId> operands = {x};
    for (const char* part : {"weight", "bias", "running_mean", "running_var"})
      operands.push_back(
          layers_.Read(name + ".normalization." + part, {outputs}));
    return layers_.Add("BatchNormalization", std::move(operands));
  }

  ValueId Block(const std::string& name, ValueId x, int64_t outputs,
                int64_t stride) {
    const int64_t inputs = std::exchange(width_, outputs);
    const ValueId shortcut =
        inputs == outputs && stride == 1
            ? x
            : Convolve(name + ".shortcut", x, inputs, outputs, 1, stride);
    const std::string layer = name + ".layer.";
    if (config_["layer_type"].String() == "bottleneck") {
      const int64_t narrow = outputs / 4;
      const int64_t early =
          config_["downsample_in_bottleneck"].Bool() ? stride : 1;
      x = Activate(Convolve(layer + "0", x, inputs, narrow, 1, early));
      x = Activate(Convolve(layer + "1", x, narrow, narrow, 3, stride / early));
      x = Convolve(layer + "2", x, narrow, outputs, 1, 1);
    } else {
      x = Activate(Convolve(layer + "0", x, inputs, outputs, 3, stride));
      x = Convolve(layer + "1", x, outputs, outputs, 3, 1);
    }
    return Activate(layers_.Add("Add", {x, shortcut}));
  }

  LayerWriter& layers_;
  const JsonValue& config_;
  int64_t width_ = 0;  // The channels of the latest block.
};

ValueId ClassifyWithResNet(LayerWriter& layers, const JsonValue& config,
                           int64_t labels) {
  // transformers gives a block's inner layers ReLU, whatever this says.
  if (config["hidden_act"].String() != "relu")
    config["hidden_act"].Expected("relu");
  if (const JsonValue type = config["layer_type"];
      type.String() != "basic" && type.String() != "bottleneck")
    type.Expected("basic or bottleneck");
  return ResNetWriter(layers, config)
      .Classify(layers.AddPixelInput({.name = "height"}, {.name = "width"}),
                labels);
}

}  // namespace

const Architecture kResNet = {.prefix = "resnet.",
                              .defaults = kResNetDefaults,
                              .classify_image = ClassifyWithResNet};

}  // namespace inlay
