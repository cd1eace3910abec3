// What a caller may ask of one run.
#ifndef ENGINE_RUN_RUN_OPTIONS_H_
#define ENGINE_RUN_RUN_OPTIONS_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <stop_token>
#include <vector>

#include "engine/tensor/kv_cache.h"

namespace inlay {

// When one command ran. The indices match those of Session::Explain.
struct CommandTiming {
  int segment = 0;
  int command = 0;
  std::chrono::steady_clock::time_point start;
  std::chrono::steady_clock::duration duration;
};

// What a submitted job's time went on, once its turn had come.
struct JobTimes {
  std::chrono::steady_clock::time_point begun;
  std::chrono::steady_clock::time_point prepared;  // Its Begin had returned.
  // In finding or making plans. None if it needed no plan.
  std::optional<std::chrono::steady_clock::duration> planning;
  std::chrono::steady_clock::time_point ended;
};

// Whatever these point to must outlive the run.
struct RunOptions {
  // Checked about once a millisecond. The run then fails with DEADLINE_EXCEEDED
  // or CANCELLED.
  std::chrono::steady_clock::time_point deadline =
      std::chrono::steady_clock::time_point::max();
  std::stop_token stop;

  // Of one model's submitted jobs, the lowest goes first.
  uint64_t priority = UINT64_MAX;
  // Likewise, of those with one priority. A job with none goes after all that
  // are waiting.
  std::optional<double> turn;

  // Whether the job's Begin takes only microseconds, and little memory. Submit
  // may then run it on its caller's thread, if its plan is known to be as
  // brief. It may also pass jobs that are held back by one that waits for
  // memory.
  bool is_small = false;

  // If set, says which of the model's outputs are read. The others may have no
  // elements, and what only they need is not computed.
  std::function<bool(int output)> wants_output;

  // If set, called once for each of the model's outputs, by index, to get
  // `bytes` of memory aligned to the element size. Kernels write straight into
  // it, and the tensors that the run returns only refer to it. Null, for more
  // than no bytes, fails the run with RESOURCE_EXHAUSTED.
  std::function<void*(int output, size_t bytes)> allocate_output;

  // For a model that generates: the run adds its tokens to this.
  const KvCache* kv_cache = nullptr;
  // Whether it is a chunk of a prompt. Those have a run queue of their own, so
  // that they and the replies under way share the time.
  bool is_prompt = false;

  // If set, called just before the End of a job whose Begin was called.
  std::function<void(const JobTimes&)> report_times;

  // If set, gets one entry appended per command.
  std::vector<CommandTiming>* timings = nullptr;
};

}  // namespace inlay

#endif  // ENGINE_RUN_RUN_OPTIONS_H_
