#include "engine/formats/hugging_face/image_processor.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"

namespace inlay {
namespace {

using image::Filter;
using image::Size;
using PerChannel = std::array<double, image::kChannels>;

// Far above any published model's.
constexpr int64_t kMaxEdge = 8192;

struct Moments {
  PerChannel mean;
  PerChannel deviation;
};
constexpr Moments kHalves = {{0.5, 0.5, 0.5}, {0.5, 0.5, 0.5}};
constexpr Moments kImageNet = {{0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}};
constexpr Moments kClip = {{0.48145466, 0.4578275, 0.40821073},
                           {0.26862954, 0.26130258, 0.27577711}};

// A class's name, less "ImageProcessor", and its defaults.
struct ProcessorClass {
  absl::string_view name;
  absl::string_view model_types;  // That use it, with spaces between.
  Filter filter;
  Moments moments;
  int64_t size;
  bool is_square;  // Whether a lone size is both edges', or the shortest's.
  int64_t crop_size = 0;
  bool crops = false;
};

constexpr Filter kLinear = Filter::kBilinear;
constexpr Filter kCubic = Filter::kBicubic;
constexpr ProcessorClass kProcessorClasses[] = {
    {"Beit", "beit data2vec-vision", kCubic, kHalves, 224, true, 224},
    {"Bit", "bit dinov2 focalnet hiera", kCubic, kClip, 224, false, 224, true},
    {"CLIP", "clip", kCubic, kClip, 224, false, 224, true},
    {"ConvNext", "convnext convnextv2 cvt regnet resnet", kCubic, kHalves, 384,
     false},
    {"DeiT", "deit", kCubic, kHalves, 256, true, 224, true},
    {"EfficientNet", "efficientnet", kCubic, kHalves, 346, true, 289},
    {"Levit", "levit", kCubic, kImageNet, 224, false, 224, true},
    {"MobileNetV1", "mobilenet_v1", kLinear, kHalves, 256, false, 224, true},
    {"MobileNetV2", "mobilenet_v2", kLinear, kHalves, 256, false, 224, true},
    {"MobileViT", "mobilevit mobilevitv2", kCubic, kHalves, 224, false, 256,
     true},
    {"PoolFormer", "poolformer", kCubic, kImageNet, 224, false, 224, true},
    {"Pvt", "pvt pvt_v2", kCubic, kImageNet, 224, true},
    {"Segformer", "segformer", kLinear, kImageNet, 512, true},
    {"Siglip", "siglip", kCubic, kHalves, 224, true},
    {"ViT", "dinat ijepa swiftformer swin swinv2 vit vit_msn", kLinear, kHalves,
     224, true}};

absl::StatusOr<const ProcessorClass*> ClassOf(const JsonValue& file,
                                              absl::string_view model_type) {
  const absl::string_view given = file["image_processor_type"].String(
      file["feature_extractor_type"].String(""));
  absl::string_view name = given;
  for (const char* end : {"Fast", "Pil", "ImageProcessor", "FeatureExtractor"})
    name = absl::StripSuffix(name, end);
  for (const ProcessorClass& known : kProcessorClasses) {
    const std::vector<absl::string_view> types =
        absl::StrSplit(known.model_types, ' ');
    if (given.empty() ? std::ranges::count(types, model_type) != 0
                      : known.name == name)
      return &known;
  }
  return Unsupported(
      "expected the image_processor_type to be one of ",
      absl::StrJoin(kProcessorClasses, ", ",
                    [](std::string* text, const ProcessorClass& known) {
                      absl::StrAppend(text, known.name);
                    }),
      ", followed by ImageProcessor; got ", Quote(given));
}

// A number for a square, [height, width], or an object of those.
Size ReadSize(const JsonValue& size, int64_t otherwise) {
  if (size.is_object()) {
    if (!size["height"].exists())
      size.Expected(
          R"(the keys "height" and "width", or "shortest_edge" alone)");
    return {size["height"].Int(1, kMaxEdge), size["width"].Int(1, kMaxEdge)};
  }
  if (size.is_list() && size.Items().size() == 2)
    return {size.Items()[0].Int(1, kMaxEdge), size.Items()[1].Int(1, kMaxEdge)};
  const int64_t edge = size.Int(
      1, kMaxEdge, otherwise > 0 ? std::optional(otherwise) : std::nullopt);
  return {edge, edge};
}

void ReadResizing(const JsonValue& file, const ProcessorClass& kind,
                  image::Preprocessing& steps) {
  const JsonValue size = file["size"];
  const auto has = [&](const char* key) {
    return size.is_object() && size[key].exists();
  };
  if (has("longest_edge") || file["max_size"].exists())
    size.Fail(Unsupported("a longest edge is not supported"));
  if (has("shortest_edge")) {
    steps.shortest_edge = size["shortest_edge"].Int(1, kMaxEdge);
    return;
  }
  steps.size = ReadSize(size, kind.size);
  // Siglip's own size is square, though a lone number is a shortest edge.
  const bool is_square =
      size.exists() ? file["default_to_square"].Bool(kind.is_square &&
                                                     kind.name != "Siglip")
                    : kind.is_square;
  if (!size.is_object() && !size.is_list() && !is_square)
    steps.shortest_edge = std::exchange(steps.size, {})->height;
}

// These classes resize to more than their size, and then crop.
void ApplyMargin(const JsonValue& file, const ProcessorClass& kind,
                 image::Preprocessing& steps) {
  const auto enlarged = [&](int64_t edge, double usual_share) {
    const double share = file["crop_pct"].Number(usual_share);
    if (share >= 0.1 && share <= 10)
      return std::max<int64_t>(
          static_cast<int64_t>(static_cast<double>(edge) / share), 1);
    file["crop_pct"].Expected("a share, such as 0.875");
    return edge;
  };
  const std::optional<int64_t> edge = steps.shortest_edge;
  if (kind.name == "Levit" && edge) {
    steps.shortest_edge =
        static_cast<int64_t>(256.0 / 224 * static_cast<double>(*edge));
  } else if (kind.name == "PoolFormer") {
    constexpr double kShare = 0.9;
    const Size size = steps.size.value_or(Size{*edge, *edge});
    steps.size = {enlarged(size.height, kShare), enlarged(size.width, kShare)};
    if (size.height == size.width)
      steps.shortest_edge = std::exchange(steps.size, {})->height;
  } else if (kind.name == "ConvNext") {
    constexpr int64_t kLeastWarped = 384;
    if (!edge) return file["size"].Expected("a shortest_edge");
    if (*edge < kLeastWarped) {
      steps.shortest_edge = enlarged(*edge, 0.875);
      steps.crop = {*edge, *edge};
    } else {
      steps.shortest_edge.reset();
      steps.size = {*edge, *edge};
    }
  }
}

PerChannel ReadPerChannel(const JsonValue& numbers, PerChannel values) {
  if (numbers.is_number()) {
    values.fill(numbers.Number());
  } else if (numbers.Items().size() == values.size()) {
    std::ranges::transform(numbers.Items(), values.begin(),
                           [](const JsonValue& item) { return item.Number(); });
  } else if (numbers.exists()) {
    numbers.Expected("a number for each of red, green and blue");
  }
  return values;
}

// In float32, step by step, as transformers does.
void ReadScaling(const JsonValue& file, const ProcessorClass& kind,
                 image::Preprocessing& steps) {
  const bool is_efficient_net = kind.name == "EfficientNet";
  const bool is_mobile_vit = kind.name == "MobileViT";
  const bool rescales = file["do_rescale"].Bool(true);
  const double factor = rescales ? file["rescale_factor"].Number(1 / 255.0) : 1;
  const bool shifts =
      is_efficient_net && rescales && file["rescale_offset"].Bool(false);
  const bool normalizes = !is_mobile_vit && file["do_normalize"].Bool(true);
  const bool divides_again = is_efficient_net && file["include_top"].Bool(true);
  const PerChannel mean = ReadPerChannel(file["image_mean"], kind.moments.mean);
  const PerChannel deviation =
      ReadPerChannel(file["image_std"], kind.moments.deviation);
  for (int c = 0; c < image::kChannels; ++c) {
    for (int byte = 0; byte <= UINT8_MAX; ++byte) {
      float& value = steps.values[c][byte] = static_cast<float>(byte * factor);
      if (shifts) value -= 1;
      if (normalizes)
        value = (value - static_cast<float>(mean[c])) /
                static_cast<float>(deviation[c]);
      if (divides_again) value /= static_cast<float>(deviation[c]);
      if (!std::isfinite(value))
        return file["image_std"].Expected("above zero");
    }
  }
  steps.puts_blue_first =
      is_mobile_vit && file["do_flip_channel_order"].Bool(true);
}

}  // namespace

absl::StatusOr<image::Preprocessing> ReadImageProcessor(
    FolderFiles& files, const std::string& name, absl::string_view model_type) {
  INLAY_RETURN_IF_ERROR(files.PathOf(name).status());
  INLAY_ASSIGN_OR_RETURN(const JsonDocument document, files.ReadJson(name));
  const JsonValue file = document.root();
  const absl::StatusOr<const ProcessorClass*> found = ClassOf(file, model_type);
  if (!found.ok()) return Annotate(found.status(), name);
  const ProcessorClass& kind = **found;
  for (const char* key : {"do_pad", "use_square_size"}) {
    if (file[key].Bool(false))
      file[key].Fail(Unsupported("it is not supported"));
  }
  image::Preprocessing steps{.filter = static_cast<Filter>(file["resample"].Int(
                                 0, static_cast<int>(Filter::kHamming),
                                 static_cast<int>(kind.filter)))};
  if (file["do_resize"].Bool(true)) {
    ReadResizing(file, kind, steps);
    ApplyMargin(file, kind, steps);
  }
  if (file["do_center_crop"].Bool(kind.crops)) {
    const Size crop = ReadSize(file["crop_size"], kind.crop_size);
    if (steps.crop.value_or(crop) != crop)
      file["crop_size"].Fail(Unsupported("a second crop is not supported"));
    steps.crop = crop;
  }
  ReadScaling(file, kind, steps);
  INLAY_RETURN_IF_ERROR(document.status());
  return steps;
}

}  // namespace inlay
