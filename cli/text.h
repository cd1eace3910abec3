// Text laid out for a person at a terminal.
#ifndef CLI_TEXT_H_
#define CLI_TEXT_H_

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "inlay/tensor.h"

namespace inlay::cli {

// Indented, aligned columns.
class Table {
 public:
  // One letter per column: 'l' aligns it left, and 'r' right.
  explicit Table(std::string alignment) : alignment_(std::move(alignment)) {}

  // `row` has one cell per column.
  void Add(std::vector<std::string> row) { rows_.push_back(std::move(row)); }

  bool empty() const { return rows_.empty(); }
  std::string ToString() const;

 private:
  std::string alignment_;
  std::vector<std::vector<std::string>> rows_;
};

// "512 B", "1.5 MiB".
std::string FormatBytes(int64_t bytes);

// Indented lines of comma-separated items.
std::string WrapList(absl::Span<const std::string> items);

// An indented line for each tensor, with its name, type and shape.
std::string DescribeTensors(absl::Span<const NamedTensor> tensors);

// Tells the user, on standard error, of something done on their behalf.
void PrintNote(absl::string_view note);

}  // namespace inlay::cli

#endif  // CLI_TEXT_H_
