#include "server/service/shared_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <system_error>
#include <utility>

#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"

namespace inlay {
namespace {

// Each holds a descriptor, and connections leave over a sixth of those.
size_t MostRegions() {
  return std::min<size_t>(sysconf(_SC_OPEN_MAX) / 16, 4096);
}

// `move` is pread or pwrite, which may stop short.
template <typename Byte, typename Move>
absl::Status MoveAll(Move move, int file, Byte* bytes, size_t size,
                     uint64_t offset, const std::string& name) {
  for (size_t done = 0; done < size;) {
    const ssize_t moved = move(file, bytes + done, size - done,
                               static_cast<off_t>(offset + done));
    if (moved <= 0) {
      return Invalid("the shared memory ", Quote(name), " cannot be used: ",
                     moved == 0 ? "it has shrunk"
                                : std::generic_category().message(errno));
    }
    done += moved;
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::shared_ptr<const SharedRegion>> SharedRegion::Open(
    Place place) {
  const int file = place.key.find('\0') == std::string::npos
                       ? shm_open(place.key.c_str(), O_RDWR | O_NONBLOCK, 0)
                       : (errno = EINVAL, -1);
  if (file < 0) {
    return Invalid("cannot open the shared memory with the key ",
                   Quote(place.key), ": ",
                   std::generic_category().message(errno));
  }
  const auto region = std::make_shared<SharedRegion>(std::move(place), file);
  INLAY_RETURN_IF_ERROR(region->Check(0, region->place().bytes));
  return region;
}

SharedRegion::~SharedRegion() { close(file_); }

absl::Status SharedRegion::Check(uint64_t offset, uint64_t bytes) const {
  if (offset > place_.bytes || bytes > place_.bytes - offset) {
    return Invalid(bytes, " bytes at offset ", offset,
                   " are outside the region ", Quote(place_.name),
                   ", which has ", place_.bytes);
  }
  struct stat info{};
  const uint64_t size =
      fstat(file_, &info) == 0 && S_ISREG(info.st_mode) ? info.st_size : 0;
  if (place_.offset <= size && offset + bytes <= size - place_.offset)
    return absl::OkStatus();
  return Invalid("the region ", Quote(place_.name),
                 " passes the end of its shared memory, which has ", size,
                 " bytes");
}

absl::Status SharedRegion::Read(uint64_t offset, absl::Span<char> bytes) const {
  INLAY_RETURN_IF_ERROR(Check(offset, bytes.size()));
  return MoveAll(pread, file_, bytes.data(), bytes.size(),
                 place_.offset + offset, place_.name);
}

absl::Status SharedRegion::Write(uint64_t offset,
                                 absl::string_view bytes) const {
  INLAY_RETURN_IF_ERROR(Check(offset, bytes.size()));
  return MoveAll(pwrite, file_, bytes.data(), bytes.size(),
                 place_.offset + offset, place_.name);
}

absl::Status SharedMemory::Register(SharedRegion::Place place) {
  INLAY_RETURN_IF_ERROR(CheckAllowed());
  const std::string name = place.name;
  if (name.empty() || std::max(name.size(), place.key.size()) > NAME_MAX)
    return Invalid("expected a region's name and key to have from 1 to ",
                   NAME_MAX, " bytes");
  INLAY_ASSIGN_OR_RETURN(const auto region,
                         SharedRegion::Open(std::move(place)));
  const std::lock_guard lock(mutex_);
  if (regions_.size() >= MostRegions()) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the server has ", regions_.size(),
                     " regions already; unregister some"));
  }
  if (regions_.emplace(name, region).second) return absl::OkStatus();
  return absl::AlreadyExistsError(
      absl::StrCat("the region ", Quote(name), " is already registered"));
}

absl::Status SharedMemory::Unregister(const std::string& name) {
  INLAY_RETURN_IF_ERROR(CheckAllowed());
  const std::lock_guard lock(mutex_);
  if (name.empty()) regions_.clear();
  regions_.erase(name);
  return absl::OkStatus();
}

absl::StatusOr<std::vector<SharedRegion::Place>> SharedMemory::List(
    const std::string& name) const {
  std::vector<SharedRegion::Place> places;
  const std::lock_guard lock(mutex_);
  for (const auto& [known, region] : regions_) {
    if (name.empty() || name == known) places.push_back(region->place());
  }
  if (name.empty() || !places.empty()) return places;
  return absl::NotFoundError("there is no region " + Quote(name));
}

absl::StatusOr<std::shared_ptr<const SharedRegion>> SharedMemory::Find(
    const std::string& name) const {
  INLAY_RETURN_IF_ERROR(CheckAllowed());
  const std::lock_guard lock(mutex_);
  const auto found = regions_.find(name);
  if (found != regions_.end()) return found->second;
  return Invalid("there is no region ", Quote(name), "; register it first");
}

absl::Status SharedMemory::CheckAllowed() const {
  if (is_allowed_) return absl::OkStatus();
  return Unsupported(
      "shared memory is off; start the server with --allow-client-shm=true");
}

}  // namespace inlay
