#include "cli/text.h"

#include <algorithm>
#include <iostream>
#include <iterator>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace inlay::cli {

std::string Table::ToString() const {
  std::vector<int> widths(alignment_.size());
  for (const std::vector<std::string>& row : rows_) {
    for (size_t i = 0; i < widths.size(); ++i) {
      widths[i] = std::max(widths[i], static_cast<int>(row[i].size()));
    }
  }
  std::string text;
  for (const std::vector<std::string>& row : rows_) {
    std::string line;
    for (size_t i = 0; i < widths.size(); ++i) {
      // As in printf, a negative width aligns left.
      absl::StrAppendFormat(&line, "  %*s",
                            alignment_[i] == 'l' ? -widths[i] : widths[i],
                            row[i]);
    }
    absl::StrAppend(&text, absl::StripTrailingAsciiWhitespace(line), "\n");
  }
  return text;
}

std::string FormatBytes(int64_t bytes) {
  constexpr const char* kUnits[] = {"KiB", "MiB", "GiB", "TiB"};
  if (bytes < 1024) return absl::StrCat(bytes, " B");
  double size = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; size >= 1024 && unit + 1 < std::size(kUnits); ++unit) size /= 1024;
  return absl::StrFormat("%.1f %s", size, kUnits[unit]);
}

std::string WrapList(absl::Span<const std::string> items) {
  constexpr size_t kWidth = 100;
  std::string text;
  std::string line = " ";
  for (const std::string& item : items) {
    if (line.size() > 1 && line.size() + item.size() + 2 > kWidth) {
      absl::StrAppend(&text, std::exchange(line, " "), "\n");
    }
    absl::StrAppend(&line, " ", item, &item == &items.back() ? "" : ",");
  }
  return absl::StrCat(text, line, "\n");
}

std::string DescribeTensors(absl::Span<const NamedTensor> tensors) {
  Table table("lll");
  for (const auto& [name, tensor] : tensors) {
    table.Add({name, TypeName(tensor.type()), ShapeString(tensor.shape())});
  }
  return table.ToString();
}

void PrintNote(absl::string_view note) {
  std::cerr << "note: " << note << '\n';
}

}  // namespace inlay::cli
