#include "cli/outputs.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <iostream>
#include <set>
#include <system_error>

#include "absl/strings/ascii.h"
#include "cli/convert.h"
#include "cli/npy.h"
#include "cli/text.h"
#include "engine/json/json.h"
#include "engine/tensor/quote.h"
#include "engine/tensor/sizes.h"
#include "engine/tensor/status.h"
#include "engine/tensor/types.h"

namespace inlay::cli {
namespace {

constexpr int64_t kShownValues = 16;

// Leaves room for a number and ".npy" in a file name's 255 bytes.
constexpr size_t kMaxStemBytes = 200;

std::string SafeStem(const std::string& name) {
  std::string stem = name.empty() ? "_" : Abridge(name, kMaxStemBytes);
  std::ranges::replace_if(
      stem,
      [](char c) { return c == '/' || c == '\\' || absl::ascii_iscntrl(c); },
      '_');
  if (stem.front() == '.') stem.front() = '_';
  return stem;
}

// The first of the largest elements; a NaN only if there is nothing else.
int64_t IndexOfLargest(const Tensor& tensor) {
  int64_t index = 0;
  Number largest = ElementAt(tensor, 0);
  for (int64_t i = 1, size = tensor.size(); i < size; ++i) {
    const Number value = ElementAt(tensor, i);
    if (value > largest || std::isnan(largest)) {
      index = i;
      largest = value;
    }
  }
  return index;
}

Ints Coordinates(IntSpan shape, int64_t index) {
  Ints coordinates(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) {
    coordinates[axis] = index % shape[axis];
  }
  return coordinates;
}

void Print(const NamedTensor& output, absl::Span<const TensorSpec> specs) {
  const Tensor& tensor = output.tensor;
  std::cout << output.name << ": " << TypeName(tensor.type()) << ' '
            << ShapeString(tensor.shape()) << '\n';
  if (tensor.size() == 0) return;
  std::cout << ' ';
  const bool has_strings = tensor.type() == DataType::kString;
  const auto strings =
      has_strings ? tensor.strings() : std::vector<absl::string_view>();
  for (int64_t i = 0; i < std::min(tensor.size(), kShownValues); ++i) {
    std::cout << ' '
              << (has_strings ? JsonString(strings[i])
                              : FormatElement(tensor, i));
  }
  std::cout << (tensor.size() > kShownValues ? " ...\n" : "\n");
  if (tensor.size() > 1 && IsFloat(tensor.type())) {
    const int64_t index = IndexOfLargest(tensor);
    std::cout << "  largest: " << FormatElement(tensor, index) << " at "
              << ShapeString(Coordinates(tensor.shape(), index));
    const auto* spec = std::ranges::find(specs, output.name, &TensorSpec::name);
    if (spec != specs.end() &&
        std::ssize(spec->labels) == tensor.shape().back())
      std::cout << ", "
                << JsonString(spec->labels[index % spec->labels.size()]);
    std::cout << '\n';
  }
}

absl::Status Save(const NamedTensor& output, const std::string& path) {
  Tensor tensor = output.tensor;
  if (tensor.type() == DataType::kBFloat16) {
    PrintNote(absl::StrCat("NumPy has no bfloat16, so output ",
                           Quote(output.name), " is saved as float32"));
    INLAY_ASSIGN_OR_RETURN(tensor, Convert(tensor, DataType::kFloat32));
  }
  INLAY_RETURN_IF_ERROR(WriteNpy(path, tensor));
  std::cout << "  saved to " << path << '\n';
  return absl::OkStatus();
}

// A different file name for each output, none of which leaves its folder or is
// hidden. It is "<name>.npy" wherever that will do.
std::vector<std::string> OutputFileNames(absl::Span<const std::string> names) {
  std::vector<std::string> files(names.size());
  std::set<std::string> taken;
  // Names that need no change come first, so that they keep their own files.
  for (const bool unchanged : {true, false}) {
    for (size_t i = 0; i < names.size(); ++i) {
      const std::string stem = SafeStem(names[i]);
      if ((stem == names[i]) != unchanged) continue;
      files[i] = stem + ".npy";
      for (int copy = 2; !taken.insert(files[i]).second; ++copy) {
        files[i] = absl::StrCat(stem, "_", copy, ".npy");
      }
    }
  }
  return files;
}

}  // namespace

absl::Status ReportOutputs(absl::Span<const NamedTensor> outputs,
                           absl::Span<const TensorSpec> specs,
                           const std::string& dir) {
  if (dir.empty()) {
    for (const NamedTensor& output : outputs) Print(output, specs);
    return absl::OkStatus();
  }
  std::error_code error;
  std::filesystem::create_directories(dir, error);
  if (error) {
    return absl::ErrnoToStatus(error.value(),
                               absl::StrCat("cannot create the folder ", dir));
  }
  std::vector<std::string> names;
  for (const NamedTensor& output : outputs) names.push_back(output.name);
  const std::vector<std::string> files = OutputFileNames(names);
  for (size_t i = 0; i < outputs.size(); ++i) {
    Print(outputs[i], specs);
    INLAY_RETURN_IF_ERROR(
        Save(outputs[i], std::filesystem::path(dir) / files[i]));
  }
  return absl::OkStatus();
}

}  // namespace inlay::cli
