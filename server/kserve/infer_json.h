// The JSON of an inference's reply, written a slice at a time.
#ifndef SERVER_KSERVE_INFER_JSON_H_
#define SERVER_KSERVE_INFER_JSON_H_
#include <cstddef>
#include <memory>
#include <string>

#include "server/kserve/infer_reply.h"

namespace inlay::kserve {

// It takes a millisecond or two to write, and a few to compress.
inline constexpr size_t kSliceBytes = 256 << 10;

// A place in that JSON.
class JsonCursor {
 public:
  // At the start. `result` must outlive it.
  static std::unique_ptr<JsonCursor> For(const InferResult& result);

  virtual ~JsonCursor() = default;

  virtual bool at_end() const = 0;
  // Appends until `text` has a slice, or the JSON ends.
  virtual void Advance(std::string& text) = 0;
};

}  // namespace inlay::kserve

#endif  // SERVER_KSERVE_INFER_JSON_H_
