// The memory of one request in progress, kept from one request to the next.
#ifndef ENGINE_RUN_WORKSPACE_H_
#define ENGINE_RUN_WORKSPACE_H_

#include <cstddef>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "engine/ops/op.h"
#include "engine/tensor/buffer.h"
#include "engine/tensor/tensor.h"

namespace inlay {

// Everything here only grows, so that a warm run allocates none of it.
struct Workspace {
  // A tensor that one segment leaves for a later one.
  struct Carried {
    Buffer buffer;
    Tensor tensor;
  };

  Buffer arena;
  std::vector<const Tensor*> slots;
  std::vector<Carried> carried;  // By slot.

  // Of the current segment.
  std::string key;
  std::vector<Op::Argument> arguments;
  std::vector<const Tensor*> inputs;
  std::vector<std::byte*> outputs;
  std::vector<std::byte*> addresses;
};

// Thread-safe. It must outlive its leases.
class WorkspacePool {
 public:
  struct GiveBack {
    void operator()(Workspace* workspace) const;

    WorkspacePool* pool;
  };
  using Lease = std::unique_ptr<Workspace, GiveBack>;

  // Keeps at most `most_idle` workspaces between requests.
  explicit WorkspacePool(size_t most_idle) : most_idle_(most_idle) {}

  // The most recently used, whose memory is the likeliest to be cached.
  Lease Take();

 private:
  const size_t most_idle_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Workspace>> idle_;
};

}  // namespace inlay

#endif  // ENGINE_RUN_WORKSPACE_H_
