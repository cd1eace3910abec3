// Which of a model's files to load, as its config says.
#ifndef SERVER_LAYOUT_H_
#define SERVER_LAYOUT_H_

#include <cstdint>
#include <optional>
#include <set>
#include <string>

namespace inlay {

struct Layout {
  bool operator==(const Layout&) const = default;

  std::string file_name;      // In each version's folder; or empty.
  std::optional<int> newest;  // How many versions to serve; 0 for all.
  std::optional<std::set<int64_t>> only;
  std::set<std::string> data_files;  // Labels and tensors, within the folder.
};

}  // namespace inlay

#endif  // SERVER_LAYOUT_H_
