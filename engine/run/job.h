// A request that waits its turn, and is run on the pool.
#ifndef ENGINE_RUN_JOB_H_
#define ENGINE_RUN_JOB_H_

#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "inlay/tensor.h"

namespace inlay {

// Neither method may wait for another job.
class Job {
 public:
  virtual ~Job() = default;

  // Called on a pool thread when the job's turn comes, unless it is dropped
  // first. The inputs must last until End. An error ends the job.
  virtual absl::StatusOr<absl::Span<const NamedTensor>> Begin() = 0;

  // Called exactly once, on any thread. The engine has finished with the job,
  // its options and its session, so this may destroy them all.
  //
  // `batch_size` is the most requests that shared one of its products, itself
  // included.
  virtual void End(absl::StatusOr<std::vector<Tensor>> outputs,
                   int batch_size) = 0;
};

struct RunOptions;

struct Submission {
  Job& job;
  const RunOptions& options;
};

}  // namespace inlay

#endif  // ENGINE_RUN_JOB_H_
