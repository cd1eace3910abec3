#include "server/model/span.h"

#include <algorithm>

namespace inlay {

void Span::AddPhase(const char* phase, Clock::time_point from,
                    Clock::time_point to) {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find_if(children_, [&](const Span& child) {
    return child.count > 0 && child.name == phase;
  });
  Span& child =
      found != children_.end() ? *found : children_.emplace_back(phase, from);
  child.start = std::min(child.start, from);
  child.end = std::max(child.end, to);
  ++child.count;
  child.busy += to - from;
}

Span& Span::AddChild(std::string child, Clock::time_point from) {
  const std::lock_guard lock(mutex_);
  return children_.emplace_back(std::move(child), from);
}

// As OpenTelemetry has it for servers, a client's own mistake is no error.
void Span::SetStatus(absl::StatusCode code) {
  using enum absl::StatusCode;
  constexpr absl::StatusCode kErrors[] = {kUnknown,       kDeadlineExceeded,
                                          kUnimplemented, kInternal,
                                          kUnavailable,   kDataLoss};
  is_error = std::ranges::count(kErrors, code) != 0;
  attributes.emplace_back("inlay.status", absl::StatusCodeToString(code));
}

int64_t Span::TreeSize() const {
  int64_t size = 1;
  for (const Span& child : children_) size += child.TreeSize();
  return size;
}

}  // namespace inlay
