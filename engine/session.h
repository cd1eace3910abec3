// The engine's public face: load a model, describe it, run it.
#ifndef ENGINE_SESSION_H_
#define ENGINE_SESSION_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "engine/plan/report.h"
#include "engine/run/run_options.h"
#include "engine/tensor/tensor.h"

namespace inlay {

struct Graph;

struct RuntimeOptions {
  // 0 means one for each CPU that the process may use.
  int threads = 0;
  // Bounds the plan and shape caches of all models together.
  int64_t cache_bytes = int64_t{256} << 20;
  // A request that would need more is refused with RESOURCE_EXHAUSTED. 0 means
  // the machine's physical memory.
  int64_t memory_limit = 0;
};

// What all models share: one pool of threads, the caches and the arenas.
// Thread-safe. It must outlive its sessions and the tasks given to Enqueue.
class Runtime {
 public:
  explicit Runtime(const RuntimeOptions& options = {});
  ~Runtime();

  int threads() const;

  // The SIMD target in use: "AVX-512", "AVX2", ...
  static std::string InstructionSet();

  // Runs `task` on a pool thread, and returns at once. Tasks start in roughly
  // the order given. A task may call Session::Run, but must not wait for
  // another task.
  void Enqueue(std::function<void()> task);

 private:
  friend class Session;
  struct State;

  std::unique_ptr<State> state_;
};

// A loaded model. Any number of threads may call it at once.
class Session {
 public:
  // Fails with NOT_FOUND for a missing file, INVALID_ARGUMENT for a damaged
  // one, and UNIMPLEMENTED, listing every such operator, for an unsupported
  // one. Messages name the file. It is not read again after this returns.
  static absl::StatusOr<std::unique_ptr<Session>> Load(const std::string& path,
                                                       Runtime& runtime);
  static absl::StatusOr<std::unique_ptr<Session>> FromGraph(Graph graph,
                                                            Runtime& runtime);
  ~Session();

  const std::vector<TensorSpec>& inputs() const;
  const std::vector<TensorSpec>& outputs() const;

  // Returns the outputs in the order of outputs(). Takes the inputs in any
  // order, and never writes them. A missing, repeated or unknown input, or a
  // wrong type, rank or size, is INVALID_ARGUMENT with what was expected and
  // what came. The calling thread joins the pool for the call.
  absl::StatusOr<std::vector<Tensor>> Run(absl::Span<const NamedTensor> inputs,
                                          const RunOptions& options = {}) const;

  // Describes the plans that Run uses for these inputs. It runs the model,
  // since a later segment's shapes depend on an earlier one's values.
  absl::StatusOr<std::vector<SegmentReport>> Explain(
      absl::Span<const NamedTensor> inputs) const;

  CacheStats cache_stats() const;

 private:
  struct State;

  explicit Session(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace inlay

#endif  // ENGINE_SESSION_H_
