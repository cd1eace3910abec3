// The engine as the server and the command line use it: load a model, describe
// it, run it. inlay/engine.h has the part that is public.
#ifndef ENGINE_SESSION_H_
#define ENGINE_SESSION_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "engine/formats/file_stamp.h"
#include "engine/formats/read_options.h"
#include "engine/plan/report.h"
#include "engine/run/job.h"
#include "engine/run/run_options.h"
#include "engine/system/machine.h"
#include "inlay/precision.h"
#include "inlay/tensor.h"

namespace inlay {

struct Compiled;
struct Graph;
class Profiler;

// The defaults follow from what ReadMachine finds.
struct RuntimeOptions {
  // 0 means one for each CPU.
  int threads = 0;
  // Bounds the plan and shape caches of all models together. By default a
  // sixteenth of the memory, up to 256 MiB.
  std::optional<int64_t> cache_bytes;
  // Bounds all weights, and the tensors of all runs in progress. What would
  // pass it fails with RESOURCE_EXHAUSTED. By default three quarters of the
  // memory, which leaves room for the caches, waiting requests and the program.
  std::optional<int64_t> memory_limit;
  // Whether submitted jobs that wait together may run in lockstep.
  bool batching = true;
  // Where compiled models are kept between processes; nowhere if it is empty.
  // Whoever can write there decides what the process runs.
  std::string cache_dir;
  int64_t cache_dir_bytes = int64_t{16} << 30;
  // Told why that folder could not be used, on any thread. It may be empty.
  std::function<void(const absl::Status&)> warn_of_cache_dir;
};

// What all models share: one pool of threads, the caches and a memory budget.
// Thread-safe. It must outlive its sessions.
class Runtime {
 public:
  explicit Runtime(const RuntimeOptions& options = {});
  ~Runtime();

  const Machine& machine() const;
  int threads() const;
  int64_t memory_limit() const;
  int64_t memory_used() const;
  // Counts other memory against the limit, for as long as the result lives.
  // Fails with RESOURCE_EXHAUSTED if it does not fit.
  absl::StatusOr<std::shared_ptr<void>> ChargeMemory(int64_t bytes);
  // An uninitialised tensor of numbers, which is likewise counted until its
  // last copy goes.
  absl::StatusOr<Tensor> BorrowTensor(DataType type, const Shape& shape);
  // For a cache whose memory is counted. While the result lives, whatever would
  // not fit first calls `free_some`, on any thread, until that returns false.
  std::shared_ptr<void> OnPressure(std::function<bool()> free_some);

  // The SIMD target in use: "AVX-512", "AVX2", ...
  static std::string InstructionSet();
  // What Load makes of `wanted`, with that target.
  static Precision PrecisionFor(Precision wanted);
  // Uses none better than this one, in the whole process. Call it before any
  // model is loaded.
  static absl::Status LimitInstructionSet(const std::string& name);

 private:
  friend class Session;
  struct State;

  std::unique_ptr<State> state_;
};

// A loaded model. Any number of threads may call it at once.
class Session {
 public:
  // `path` is a model's file, or a Hugging Face folder.
  //
  // Fails with NOT_FOUND for a missing file, INVALID_ARGUMENT for a damaged
  // one, RESOURCE_EXHAUSTED for one that passes the memory limit, and
  // UNIMPLEMENTED, listing every such operator, for an unsupported one.
  // Messages name the file. It is not read again after this returns.
  //
  // Even on failure, `weights` gets each other file that the model was read
  // from or lacked, as it was just before.
  static absl::StatusOr<std::unique_ptr<Session>> Load(
      const std::string& path, Runtime& runtime,
      Precision precision = Precision::kFloat32, FileStamps* weights = nullptr,
      const ReadOptions& options = {});
  static absl::StatusOr<std::unique_ptr<Session>> FromGraph(
      Graph graph, Runtime& runtime, Precision precision = Precision::kFloat32);
  // One with no inputs and no outputs, whose jobs do all their work in Begin or
  // End. So work that is no graph's takes its turn on the pool as a model does.
  static std::unique_ptr<Session> Empty(Runtime& runtime);
  // The protocol's name for a file's format. Null if it has
  // none.
  static const char* PlatformOf(const std::string& path);
  ~Session();

  const std::vector<TensorSpec>& inputs() const;
  const std::vector<TensorSpec>& outputs() const;
  // How many of the last inputs a run may leave out.
  int optional_inputs() const;
  // What a model that has variables starts from. Neither list above has them.
  const std::vector<NamedTensor>& initial_state() const;

  // Returns the outputs in the order of outputs(). Takes the inputs in any
  // order, and never writes them. A missing, repeated or unknown input, or a
  // wrong type, rank or size, is INVALID_ARGUMENT with what was expected and
  // what came. The calling thread joins the pool for the call, which
  // starts from the initial state.
  absl::StatusOr<std::vector<Tensor>> Run(absl::Span<const NamedTensor> inputs,
                                          const RunOptions& options = {}) const;

  // Queues a run like Run's, and returns at once, or after a tiny run that
  // `options` lets it do inline. The session and `options` must last until the
  // job ends. A job that is stopped while it waits ends at once. Models share
  // the pool's time equally, and one model's jobs begin in order, within each
  // priority. The job's inputs must include the state, and its outputs end with
  // the next one, in the order of initial_state().
  void Submit(Job& job, const RunOptions& options) const;
  // Likewise for one or more that are to be a batch: all prompts, or none.
  void Submit(absl::Span<const Submission> jobs) const;

  // Describes the plans that Run uses for these inputs. It runs the model,
  // since a later segment's shapes depend on an earlier one's values. A plan
  // that a loop repeats is described once.
  absl::StatusOr<std::vector<SegmentReport>> Explain(
      absl::Span<const NamedTensor> inputs) const;

  // Times the commands of all its runs, which are batched as usual, for as long
  // as the result lives. That must not outlive the session.
  std::shared_ptr<const Profiler> StartProfile() const;

  // Whether it was found in the cache folder, and so was not compiled.
  bool precompiled() const;
  // Writes the shapes in recent use to the cache folder, as its destructor
  // does.
  void KeepShapes() const;

  CacheStats cache_stats() const;
  int64_t weight_bytes() const;

 private:
  struct State;

  explicit Session(std::unique_ptr<State> state);

  static absl::StatusOr<std::unique_ptr<Session>> FromCompiled(
      Compiled compiled, Runtime& runtime, Precision precision);
  static absl::StatusOr<std::unique_ptr<Session>> FromFile(
      const std::string& path, Runtime& runtime, Precision precision,
      FileStamps& files, const ReadOptions& options);
  static absl::StatusOr<std::unique_ptr<Session>> ThroughCache(
      const std::string& path, Runtime& runtime, Precision precision,
      FileStamps& files, const ReadOptions& options);

  std::unique_ptr<State> state_;
};

}  // namespace inlay

#endif  // ENGINE_SESSION_H_
