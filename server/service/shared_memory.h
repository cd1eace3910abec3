// The regions of POSIX shared memory that clients have registered, to pass
// tensors through.
//
// A region is read and written as a file, and never mapped. So what the server
// computes on is its own copy, and a client that shrinks one gets an error,
// where a mapping would give the server SIGBUS.
#ifndef SERVER_SERVICE_SHARED_MEMORY_H_
#define SERVER_SERVICE_SHARED_MEMORY_H_
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"

namespace inlay {

// Thread-safe.
class SharedRegion {
 public:
  struct Place {
    std::string name;
    std::string key;  // For shm_open.
    uint64_t offset = 0;
    uint64_t bytes = 0;
  };

  static absl::StatusOr<std::shared_ptr<const SharedRegion>> Open(Place place);

  // Owns `file`.
  SharedRegion(Place place, int file) : place_(std::move(place)), file_(file) {}
  SharedRegion(const SharedRegion&) = delete;
  ~SharedRegion();

  const Place& place() const { return place_; }

  // Each fails unless the bytes are within the region, and still exist.
  absl::Status Check(uint64_t offset, uint64_t bytes) const;
  absl::Status Read(uint64_t offset, absl::Span<char> bytes) const;
  absl::Status Write(uint64_t offset, absl::string_view bytes) const;

 private:
  const Place place_;
  const int file_;
};

// Thread-safe. An empty name means all regions, except to register.
class SharedMemory {
 public:
  explicit SharedMemory(bool is_allowed) : is_allowed_(is_allowed) {}

  bool is_allowed() const { return is_allowed_; }

  absl::Status Register(SharedRegion::Place place);
  // A request that has found a region keeps it.
  absl::Status Unregister(const std::string& name);
  absl::StatusOr<std::vector<SharedRegion::Place>> List(
      const std::string& name) const;
  absl::StatusOr<std::shared_ptr<const SharedRegion>> Find(
      const std::string& name) const;

 private:
  absl::Status CheckAllowed() const;

  const bool is_allowed_;
  mutable std::mutex mutex_;
  std::map<std::string, std::shared_ptr<const SharedRegion>> regions_
      ABSL_GUARDED_BY(mutex_);
};

}  // namespace inlay

#endif  // SERVER_SERVICE_SHARED_MEMORY_H_
