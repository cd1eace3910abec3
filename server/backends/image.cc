#include "server/backends/image.h"

#include <algorithm>
#include <filesystem>
#include <optional>
#include <utility>

#include "engine/formats/hugging_face/image_processor.h"
#include "engine/tensor/status.h"
#include "server/backends/graph.h"
#include "server/backends/items.h"
#include "server/backends/row_options.h"
#include "server/base/names.h"

namespace inlay {
namespace {

// In one request. A file of a few bytes can hold a hundred million pixels.
constexpr int64_t kMaxImages = 1024;
constexpr int64_t kMaxRequestPixels = int64_t{1} << 31;

// Strings; or bytes, as one file or a row for each.
absl::StatusOr<std::vector<absl::string_view>> FilesIn(const Tensor& tensor) {
  if (tensor.type() == DataType::kString) return ItemsOf(tensor, kMaxImages);
  const Shape& shape = tensor.shape();
  const int64_t count = shape.size() == 2 ? shape[0] : 1;
  if (shape.empty() || shape.size() > 2 || count < 1 || count > kMaxImages) {
    return Invalid("expected shape [bytes], or [N, bytes] with N from 1 to ",
                   kMaxImages, ", got ", ShapeString(shape));
  }
  std::vector<absl::string_view> files;
  for (int64_t i = 0; i < count; ++i)
    files.emplace_back(tensor.data<char>() + i * shape.back(), shape.back());
  return files;
}

TensorSpec FileInput(const std::string& name, const Declaration& config) {
  TensorSpec spec = {name, DataType::kString,
                     std::vector<Dim>{{.name = "images"}}};
  if (config.first_input() != name) return spec;
  if (config.inputs[0].type == DataType::kUint8) spec.type = DataType::kUint8;
  if (config.inputs[0].shape && config.inputs[0].shape->size() == 2)
    spec.dims->push_back({});
  return spec;
}

// What the requests of one model share.
struct ImageModel {
  Runtime& runtime;
  image::Preprocessing steps;
  std::unique_ptr<Session> decoding = Session::Empty(runtime);
  ItemQueue queue = {.session = *decoding,
                     .noun = "image",
                     .preparing = "decode",
                     .most_jobs = static_cast<size_t>(runtime.threads())};
};

// It takes each image as far as its pixel values.
class ImageRequest : public ItemRequest {
 public:
  ImageRequest(Invocation& call, ImageModel& model)
      : ItemRequest(call, model.queue), model_(model) {}

 protected:
  // Reads the headers, so that a file over a limit costs the others nothing.
  absl::Status ReadFiles(absl::Span<const NamedTensor> inputs) {
    if (inputs.size() != 1)
      return Invalid("expected one input, of image files, got ", inputs.size());
    const auto files = FilesIn(inputs[0].tensor);
    if (!files.ok())
      return Annotate(files.status(), "input " + Quote(inputs[0].name));
    int64_t pixels = 0;
    for (const absl::string_view file : *files) {
      const auto opened = image::Preprocessor::Open(model_.steps, file);
      if (!opened.ok()) return AtItem(images_.size(), opened.status());
      images_.push_back({.file = file, .size = (*opened)->size()});
      pixels += (*opened)->source_pixels();
    }
    if (pixels > kMaxRequestPixels) {
      return Invalid("the images have ", pixels,
                     " pixels in all, but the limit is ", kMaxRequestPixels);
    }
    SetWork(static_cast<double>(pixels));
    return absl::OkStatus();
  }

  size_t count() const { return images_.size(); }
  image::Size SizeOf(size_t item) const { return images_[item].size; }
  bool IsDecoded(size_t item) const { return images_[item].is_decoded; }
  // Its first job does nothing, since it was queued before its work was known.
  bool HasBegun(size_t item) {
    return item > 0 || std::exchange(has_begun_, true);
  }

  // Does some more of the image, whose values go to `result`.
  absl::Status Decode(size_t item, float* result) {
    Image& image = images_[item];
    if (!image.work) {
      INLAY_ASSIGN_OR_RETURN(
          image.work, image::Preprocessor::Open(model_.steps, image.file));
      INLAY_ASSIGN_OR_RETURN(
          image.charge, runtime().ChargeMemory(image.work->working_bytes()));
    }
    INLAY_ASSIGN_OR_RETURN(image.is_decoded, image.work->Advance(result));
    if (image.is_decoded) {
      image.work.reset();
      image.charge.reset();
    }
    return absl::OkStatus();
  }

  Runtime& runtime() const { return model_.runtime; }
  const Session* decoding() const { return model_.decoding.get(); }

 private:
  struct Image {
    absl::string_view file;
    image::Size size;  // Once it is preprocessed.
    std::shared_ptr<void> charge;
    std::unique_ptr<image::Preprocessor> work;
    bool is_decoded = false;
  };

  const ImageModel& model_;
  std::vector<Image> images_;
  bool has_begun_ = false;
};

class PreprocessingRequest final : public ImageRequest {
 public:
  using ImageRequest::ImageRequest;

 private:
  absl::StatusOr<size_t> Read(absl::Span<const NamedTensor> inputs) override {
    INLAY_RETURN_IF_ERROR(ReadFiles(inputs));
    const image::Size size = SizeOf(0);
    for (size_t item = 1; item < count(); ++item) {
      if (SizeOf(item) != size)
        return AtItem(item, Invalid("its size differs from the first's, and "
                                    "the preprocessor does not crop"));
    }
    INLAY_ASSIGN_OR_RETURN(
        pixels_,
        runtime().BorrowTensor(DataType::kFloat32,
                               {static_cast<int64_t>(count()), image::kChannels,
                                size.height, size.width}));
    return count();
  }

  absl::StatusOr<std::vector<NamedTensor>> Prepare(size_t item) override {
    if (HasBegun(item)) {
      INLAY_RETURN_IF_ERROR(Decode(item, pixels_.mutable_data<float>() +
                                             pixels_.size() / count() * item));
    }
    return std::vector<NamedTensor>();
  }

  absl::StatusOr<const Session*> Take(size_t item,
                                      const std::vector<Tensor>&) override {
    return IsDecoded(item) ? nullptr : decoding();
  }

  absl::StatusOr<Invocation::Outputs> Finish() override {
    return Invocation::Outputs{pixels_};
  }

  Tensor pixels_;
};

class ClassifyingRequest final : public ImageRequest {
 public:
  ClassifyingRequest(Invocation& call, ImageModel& model,
                     const Session& network, const TextSettings& head)
      : ImageRequest(call, model),
        network_(network),
        logits_(model.queue.output),
        head_(head) {}

 private:
  absl::StatusOr<size_t> Read(absl::Span<const NamedTensor> inputs) override {
    INLAY_RETURN_IF_ERROR(ReadFiles(inputs));
    ParameterReader parameters(call().parameters().others);
    options_ = RowOptions::Of(head_, std::ssize(head_.labels), parameters);
    INLAY_RETURN_IF_ERROR(parameters.status());
    INLAY_ASSIGN_OR_RETURN(scores_, options_.Allocate(call(), count()));
    pixels_.resize(count());
    return count();
  }

  absl::StatusOr<std::vector<NamedTensor>> Prepare(size_t item) override {
    Tensor& pixels = pixels_[item];
    if (IsDecoded(item))
      return std::vector<NamedTensor>{{kPixelInput, std::exchange(pixels, {})}};
    if (!HasBegun(item)) return std::vector<NamedTensor>();
    if (pixels.size() == 0) {
      const auto [height, width] = SizeOf(item);
      INLAY_ASSIGN_OR_RETURN(
          pixels, runtime().BorrowTensor(DataType::kFloat32,
                                         {1, image::kChannels, height, width}));
    }
    INLAY_RETURN_IF_ERROR(Decode(item, pixels.mutable_data<float>()));
    return std::vector<NamedTensor>();
  }

  absl::StatusOr<const Session*> Take(
      size_t item, const std::vector<Tensor>& outputs) override {
    if (outputs.empty()) return IsDecoded(item) ? &network_ : decoding();
    INLAY_RETURN_IF_ERROR(options_.Store(outputs[logits_], item, scores_));
    return nullptr;
  }

  absl::StatusOr<Invocation::Outputs> Finish() override {
    return Invocation::Outputs{scores_};
  }

  const Session& network_;
  const int logits_;
  const TextSettings& head_;
  RowOptions options_;
  std::vector<Tensor> pixels_;  // Of those that are being decoded.
  Tensor scores_;
};

class ImagePreprocessor final : public Servable {
 public:
  ImagePreprocessor(Signature signature, Runtime& runtime,
                    const image::Preprocessing& steps)
      : signature_(std::move(signature)), model_{runtime, steps} {
    model_.queue.is_single = signature_.outputs[0].dims.value().size() == 3;
  }

  const Signature& signature() const override { return signature_; }

  void Submit(Invocation& call) const override {
    (new PreprocessingRequest(call, model_))->Start();
  }

 private:
  const Signature signature_;
  mutable ImageModel model_;
};

class ImageClassifier final : public SessionServable {
 public:
  ImageClassifier(std::shared_ptr<const Session> session, Signature signature,
                  Runtime& runtime, const image::Preprocessing& steps,
                  TextSettings head, int logits)
      : SessionServable(std::move(session), std::move(signature)),
        model_{runtime, steps},
        head_(std::move(head)) {
    model_.queue.output = logits;
  }

  void Submit(Invocation& call) const override {
    (new ClassifyingRequest(call, model_, session(), head_))->Start();
  }

 private:
  mutable ImageModel model_;
  const TextSettings head_;
};

// Its config may name its one input and its one output as it likes.
absl::StatusOr<Loaded> LoadImagePreprocessor(const ModelSource& source) {
  const std::filesystem::path path = source.path;
  FolderFiles files(path.parent_path(), source.other_files);
  const absl::StatusOr<image::Preprocessing> steps =
      ReadImageProcessor(files, path.filename());
  if (!steps.ok()) {  // Its message begins with the file's name.
    return absl::Status(steps.status().code(),
                        absl::StrCat((path.parent_path() / "").string(),
                                     steps.status().message()));
  }
  const Declaration& config = source.config;
  const image::Size size =
      steps->fixed_size().value_or(image::Size{Dim::kAny, Dim::kAny});
  Signature signature = {
      .inputs = {FileInput(
          config.inputs.empty() ? kImageInput : config.first_input(), config)},
      .outputs = {
          {config.outputs.empty() ? kPixelInput : config.outputs[0].name,
           DataType::kFloat32,
           std::vector<Dim>{{.name = "images"},
                            {image::kChannels},
                            {size.height},
                            {size.width}}}}};
  std::vector<Dim>& dims = signature.outputs[0].dims.value();
  if (config.gives_one_item(dims.size())) dims.erase(dims.begin());
  return Loaded{.platform = kImagePreprocessorName,
                .servable = std::make_unique<ImagePreprocessor>(
                    std::move(signature), source.runtime, *steps)};
}

constexpr absl::string_view kImagePreprocessorConfigNames[] = {
    kImagePreprocessorName};

}  // namespace

absl::StatusOr<std::unique_ptr<Servable>> ServeImageClassifier(
    const ModelSource& source, std::shared_ptr<const Session> session,
    const image::Preprocessing& steps, const TextSettings& settings) {
  INLAY_ASSIGN_OR_RETURN(
      const size_t logits,
      FindTensor(session->outputs(), kLogitsOutput, "output"));
  const int64_t labels = std::ssize(settings.labels);
  if (const std::optional<image::Size> size = steps.fixed_size()) {
    INLAY_ASSIGN_OR_RETURN(
        Tensor blank, source.runtime.BorrowTensor(
                          DataType::kFloat32,
                          {1, image::kChannels, size->height, size->width}));
    std::fill_n(blank.mutable_data<float>(), blank.size(), 0.0F);
    const auto outputs = session->Run({{kPixelInput, blank}});
    if (!outputs.ok())
      return Annotate(NameMemoryFlag(outputs.status()), "a trial image fails");
    const Tensor& result = (*outputs)[logits];
    if (result.shape() != Shape{1, labels} ||
        result.type() != DataType::kFloat32)
      return Invalid("config.json has ", labels,
                     " labels, but the model gives ", TypeName(result.type()),
                     " ", ShapeString(result.shape()));
  }
  Signature signature = {
      .inputs = {FileInput(kImageInput, source.config)},
      .outputs = {{"scores", DataType::kFloat32,
                   std::vector<Dim>{{.name = "images"}, {labels}},
                   settings.labels}}};
  return std::make_unique<ImageClassifier>(
      std::move(session), std::move(signature), source.runtime, steps, settings,
      static_cast<int>(logits));
}

extern const Backend kImagePreprocessorBackend = {
    .config_names = kImagePreprocessorConfigNames,
    .load = LoadImagePreprocessor};

}  // namespace inlay
