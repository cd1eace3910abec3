// A timed part of a request that is traced.
#ifndef SERVER_MODEL_SPAN_H_
#define SERVER_MODEL_SPAN_H_

#include <chrono>
#include <cstdint>
#include <list>
#include <mutex>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/status.h"

namespace inlay {

// A request, one step of an ensemble, or a *phase* of either, such as planning.
// Nothing of a user's tensors or texts may go into one.
class Span {
 public:
  using Clock = std::chrono::steady_clock;
  using Attribute = std::pair<const char*, std::variant<int64_t, std::string>>;

  Span(std::string name, Clock::time_point start)
      : name(std::move(name)), start(start), end(start) {}

  // These two are thread-safe.

  // A phase that recurs, as for each text or token, is one child from its first
  // start to its last end. So a trace does not grow with its request.
  void AddPhase(const char* phase, Clock::time_point from,
                Clock::time_point to);
  // The result lasts as long as this.
  Span& AddChild(std::string child, Clock::time_point from);

  // These two are for when all has ended.
  const std::list<Span>& children() const { return children_; }
  int64_t TreeSize() const;

  // Only the span's owner sets these.
  void SetStatus(absl::StatusCode code);
  std::string name;
  Clock::time_point start;
  Clock::time_point end;
  bool is_error = false;
  std::vector<Attribute> attributes;
  // Of a phase: how often it came, and the sum of those times.
  int64_t count = 0;
  Clock::duration busy{};

 private:
  std::mutex mutex_;  // Guards the list, and its phases.
  std::list<Span> children_;
};

}  // namespace inlay

#endif  // SERVER_MODEL_SPAN_H_
