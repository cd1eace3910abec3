// The part of Jinja that chat templates use, set up as transformers sets it up.
#ifndef ENGINE_JINJA_TEMPLATE_H_
#define ENGINE_JINJA_TEMPLATE_H_

#include <functional>
#include <utility>

#include "absl/status/statusor.h"
#include "engine/jinja/value.h"

namespace inlay::jinja {

// Immutable, and so thread-safe.
class Template {
 public:
  // An error gives the line.
  static absl::StatusOr<Template> Parse(absl::string_view source);

  // Its time and its memory are bounded by a Budget. No value is ever read as a
  // template.
  absl::StatusOr<Text> Render(Dict variables, size_t more_work = 0) const {
    return render_(std::move(variables), more_work);
  }

 private:
  Template() = default;

  std::function<absl::StatusOr<Text>(Dict, size_t)> render_;
};

}  // namespace inlay::jinja

#endif  // ENGINE_JINJA_TEMPLATE_H_
