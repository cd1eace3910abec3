#include "cli/inputs.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <optional>
#include <random>
#include <type_traits>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "cli/convert.h"
#include "cli/npy.h"
#include "cli/shape_pattern.h"
#include "cli/text.h"
#include "engine/image/decoder.h"
#include "engine/tensor/sizes.h"
#include "engine/tensor/status.h"
#include "engine/tensor/types.h"
#include "server/base/names.h"
#include "server/base/text_file.h"

namespace inlay::cli {
namespace {

constexpr char kInputUsage[] = "--input NAME=FILE.npy";
constexpr char kShapeUsage[] = "--shape NAME=1x16";

// One entry per input of the model; none where the flags do not mention it.
template <typename T>
using PerInput = std::vector<std::optional<T>>;

// The sizes of named axes, such as "batch".
using AxisSizes = std::map<std::string, int64_t>;

absl::Status AtInput(const absl::Status& status, const TensorSpec& spec) {
  return Annotate(status, absl::StrCat("input ", Quote(spec.name)));
}

// The metadata cannot say so, but a text model does without it.
bool IsOptional(const TensorSpec& spec) {
  return spec.type == DataType::kString && spec.name == "text_pair";
}

// Sorts "NAME=VALUE" arguments by input.
absl::StatusOr<PerInput<std::string>> Assign(
    absl::Span<const TensorSpec> specs, absl::Span<const std::string> arguments,
    absl::string_view usage) {
  PerInput<std::string> values(specs.size());
  for (const std::string& argument : arguments) {
    const size_t equals = argument.find('=');
    if (equals == std::string::npos) {
      return Invalid("expected ", usage, ", got ", Quote(argument),
                     "; the model's inputs are ", QuoteNames(specs));
    }
    const std::string name = argument.substr(0, equals);
    INLAY_ASSIGN_OR_RETURN(const size_t index,
                           FindTensor(specs, name, "input"));
    if (values[index]) return Invalid("input ", Quote(name), " is given twice");
    values[index] = argument.substr(equals + 1);
  }
  return values;
}

// A table's column of strings is [N, 1].
Tensor AsColumn(const Tensor& strings, const TensorSpec& spec) {
  return spec.dims && spec.dims->size() == 2
             ? strings.Reshaped({strings.size(), 1})
             : strings;
}

absl::StatusOr<Tensor> ReadLines(const std::string& path) {
  constexpr size_t kMaxBytes = size_t{1}
                               << 30;  // The most that a server takes.
  const absl::StatusOr<std::string> text = ReadText(path, kMaxBytes);
  if (!text.ok()) return Annotate(text.status(), path);
  if (absl::StartsWith(*text, "\x93NUMPY"))
    return Invalid(path, ": expected lines of text, got a .npy file");
  const std::vector<absl::string_view> lines = absl::StrSplit(
      absl::string_view(*text).substr(0, text->find_last_not_of('\n') + 1),
      '\n');
  return Tensor::OfStrings({std::ssize(lines)}, lines);
}

// Judges by its first bytes. A pipe can be read only once, and so is none.
bool IsImage(const std::string& path) {
  std::error_code error;
  if (!std::filesystem::is_regular_file(path, error)) return false;
  std::string start(16, '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  return image::IsImageFile(start);
}

// As one string, or as a vector of bytes.
absl::StatusOr<Tensor> ReadImage(const std::string& path,
                                 const TensorSpec& spec) {
  const absl::StatusOr<std::string> file =
      ReadBytes(path, image::kMaxFileBytes);
  if (!file.ok()) return Annotate(file.status(), path);
  const size_t rank = spec.dims ? spec.dims->size() : 1;
  if (spec.type == DataType::kString)
    return Tensor::OfStrings(Shape(rank, 1), {*file});
  if (spec.type != DataType::kUint8 || rank < 1 || rank > 2)
    return Invalid(
        path, " is an image, but the input takes an array, as a .npy file");
  Shape shape(rank, 1);
  shape.back() = std::ssize(*file);
  return Tensor::Of<uint8_t>(
      shape, {reinterpret_cast<const uint8_t*>(file->data()), file->size()});
}

absl::StatusOr<Tensor> ReadAs(const std::string& path, const TensorSpec& spec) {
  if (IsImage(path)) return ReadImage(path, spec);
  if (spec.type == DataType::kString) {
    INLAY_ASSIGN_OR_RETURN(const Tensor lines, ReadLines(path));
    return AsColumn(lines, spec);
  }
  INLAY_ASSIGN_OR_RETURN(const Tensor saved, ReadNpy(path));
  absl::StatusOr<Tensor> tensor = Convert(saved, spec.type);
  if (!tensor.ok()) return Annotate(tensor.status(), path);
  if (saved.type() != spec.type) {
    PrintNote(absl::StrCat("converted input ", Quote(spec.name), " from ",
                           TypeName(saved.type()), " to ",
                           TypeName(spec.type)));
  }
  return tensor;
}

void LearnAxes(const TensorSpec& spec, IntSpan shape, AxisSizes& sizes) {
  if (!spec.dims || spec.dims->size() != shape.size()) return;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const std::string& name = (*spec.dims)[axis].name;
    if (!name.empty()) sizes.emplace(name, shape[axis]);
  }
}

absl::StatusOr<Shape> DeclaredShape(const TensorSpec& spec,
                                    const AxisSizes& sizes, bool note_guess) {
  if (!spec.dims) {
    return Invalid("the model does not declare its rank; give ", kShapeUsage);
  }
  Shape shape;
  bool guessed = false;
  for (const Dim& dim : *spec.dims) {
    if (dim.size != Dim::kAny) {
      shape.push_back(dim.size);
    } else if (const auto known = sizes.find(dim.name); known != sizes.end()) {
      shape.push_back(known->second);
    } else {
      shape.push_back(1);
      guessed = true;
    }
  }
  if (guessed && note_guess) {
    PrintNote(absl::StrCat("input ", Quote(spec.name), " is ", DimsString(spec),
                           "; using ", ShapeString(shape),
                           " (--shape sets another)"));
  }
  return shape;
}

absl::StatusOr<Tensor> Generate(DataType type, const Shape& shape,
                                std::mt19937& random) {
  // The system may grant more than it has, and kill the process that fills it.
  INLAY_ASSIGN_OR_RETURN(const int64_t bytes, CheckedByteSize(type, shape));
  if (bytes > int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE)) {
    return absl::ResourceExhaustedError(
        absl::StrCat("shape ", ShapeString(shape), " needs ",
                     FormatBytes(bytes), ", more than the machine's memory"));
  }
  INLAY_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(type, shape));
  if (type == DataType::kString) return tensor;  // They are empty.
  std::uniform_real_distribution<float> uniform(-1, 1);
  VisitType(type, [&]<typename T>(T) {
    std::generate_n(tensor.mutable_data<T>(), tensor.size(), [&] {
      return std::is_integral_v<T> ? T(1) : T(uniform(random));
    });
  });
  return tensor;
}

// Reads or generates the inputs of one model, sharing axis sizes among them.
class InputMaker {
 public:
  static absl::StatusOr<InputMaker> Create(
      absl::Span<const TensorSpec> specs, absl::Span<const std::string> files,
      absl::Span<const std::string> shapes) {
    INLAY_ASSIGN_OR_RETURN(const auto paths, Assign(specs, files, kInputUsage));
    INLAY_ASSIGN_OR_RETURN(const auto texts,
                           Assign(specs, shapes, kShapeUsage));
    InputMaker maker;
    for (size_t i = 0; i < specs.size(); ++i) {
      INLAY_RETURN_IF_ERROR(
          AtInput(maker.Add(specs[i], paths[i], texts[i]), specs[i]));
    }
    return maker;
  }

  int64_t draws() const { return draws_; }

  absl::StatusOr<Inputs> Make(int64_t draw) {
    AxisSizes sizes;
    for (const auto& [spec, file, pattern] : sources_) {
      if (file) LearnAxes(spec, file->shape(), sizes);
      if (pattern) LearnAxes(spec, pattern->Draw(draw), sizes);
    }
    Inputs inputs;
    for (const Source& source : sources_) {
      if (IsOptional(source.spec) && !source.file && !source.pattern) continue;
      absl::StatusOr<Tensor> tensor = MakeOne(source, draw, sizes);
      INLAY_RETURN_IF_ERROR(AtInput(tensor.status(), source.spec));
      inputs.push_back({source.spec.name, *std::move(tensor)});
    }
    return inputs;
  }

 private:
  // What the flags say of one input.
  struct Source {
    TensorSpec spec;
    std::optional<Tensor> file;
    std::optional<ShapePattern> pattern;
  };

  absl::Status Add(const TensorSpec& spec,
                   const std::optional<std::string>& path,
                   const std::optional<std::string>& shape) {
    if (path && shape) return Invalid("give --input or --shape, not both");
    Source source{spec};
    if (path) {
      INLAY_ASSIGN_OR_RETURN(source.file, ReadAs(*path, spec));
    } else if (shape) {
      INLAY_ASSIGN_OR_RETURN(source.pattern, ShapePattern::Parse(*shape));
      draws_ = std::max(draws_, source.pattern->draws());
    }
    sources_.push_back(std::move(source));
    return absl::OkStatus();
  }

  absl::StatusOr<Tensor> MakeOne(const Source& source, int64_t draw,
                                 const AxisSizes& sizes) {
    if (source.file) return *source.file;
    INLAY_ASSIGN_OR_RETURN(
        const Shape shape,
        source.pattern
            ? source.pattern->Draw(draw)
            : DeclaredShape(source.spec, sizes, /*note_guess=*/draw == 0));
    return Generate(source.spec.type, shape, random_);
  }

  std::vector<Source> sources_;
  int64_t draws_ = 1;
  std::mt19937 random_;  // Its default seed is fixed.
};

}  // namespace

int64_t ByteSize(const Inputs& inputs) {
  int64_t bytes = 0;
  for (const NamedTensor& input : inputs) bytes += input.tensor.byte_size();
  return bytes;
}

absl::StatusOr<Inputs> TextInputs(absl::Span<const TensorSpec> specs,
                                  absl::Span<const std::string> texts) {
  std::map<std::string, std::vector<absl::string_view>> by_name;
  for (const absl::string_view text : texts) {
    const size_t equals = text.find('=');
    if (equals == absl::string_view::npos)
      return Invalid("expected --text NAME=TEXT, such as text=Hello, got ",
                     Quote(text));
    by_name[std::string(text.substr(0, equals))].push_back(
        text.substr(equals + 1));
  }
  Inputs inputs;
  for (const auto& [name, values] : by_name) {
    INLAY_ASSIGN_OR_RETURN(Tensor tensor,
                           Tensor::OfStrings({std::ssize(values)}, values));
    const auto spec = std::ranges::find(specs, name, &TensorSpec::name);
    inputs.push_back(
        {name, spec != specs.end() ? AsColumn(tensor, *spec) : tensor});
  }
  return inputs;
}

absl::StatusOr<Inputs> ReadInputs(absl::Span<const TensorSpec> specs,
                                  absl::Span<const std::string> files) {
  INLAY_ASSIGN_OR_RETURN(const auto paths, Assign(specs, files, kInputUsage));
  std::string missing;
  for (size_t i = 0; i < specs.size(); ++i) {
    if (paths[i] || IsOptional(specs[i])) continue;
    absl::StrAppend(&missing, missing.empty() ? "" : ", ", Quote(specs[i].name),
                    " (", TypeName(specs[i].type), " ", DimsString(specs[i]),
                    ")");
  }
  if (!missing.empty()) {
    return Invalid("missing input ", missing, "; give each as ", kInputUsage);
  }
  return MakeInputs(specs, files, {});
}

absl::StatusOr<Inputs> MakeInputs(absl::Span<const TensorSpec> specs,
                                  absl::Span<const std::string> files,
                                  absl::Span<const std::string> shapes) {
  INLAY_ASSIGN_OR_RETURN(InputMaker maker,
                         InputMaker::Create(specs, files, shapes));
  if (maker.draws() == 1) return maker.Make(0);
  return Invalid(
      "expected a shape such as 1x16; ranges and lists of sizes are "
      "for bench --server");
}

absl::StatusOr<std::vector<Inputs>> DrawInputs(
    absl::Span<const TensorSpec> specs, absl::Span<const std::string> files,
    absl::Span<const std::string> shapes) {
  constexpr int64_t kMaxBytes = int64_t{1} << 30;
  INLAY_ASSIGN_OR_RETURN(InputMaker maker,
                         InputMaker::Create(specs, files, shapes));
  std::vector<Inputs> drawn;
  for (int64_t bytes = 0; std::ssize(drawn) < maker.draws();) {
    if (bytes > kMaxBytes) {
      PrintNote(absl::StrCat("using only the first ", drawn.size(),
                             " sets of shapes, which take ",
                             FormatBytes(bytes)));
      break;
    }
    INLAY_ASSIGN_OR_RETURN(Inputs inputs, maker.Make(std::ssize(drawn)));
    bytes += ByteSize(drawn.emplace_back(std::move(inputs)));
  }
  return drawn;
}

}  // namespace inlay::cli
