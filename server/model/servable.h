// What the server can serve: anything that turns inputs into replies.
// docs/internals/server.md follows a request through it.
#ifndef SERVER_MODEL_SERVABLE_H_
#define SERVER_MODEL_SERVABLE_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "inlay/tensor.h"
#include "server/base/runtime.h"
#include "server/model/parameters.h"
#include "server/model/statistics.h"

namespace inlay {

// The tensors that a servable takes and gives. A config may show them to
// clients in another form: see ClientSignature.
struct Signature {
  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> outputs;
  // What it carries from one request of a sequence to the next, as it is at the
  // start. Neither list above has these.
  std::vector<NamedTensor> initial_state;
  // How many of the last inputs a request may leave out.
  int optional_inputs = 0;
};

// What a request gave a model that reads text.
struct Usage {
  // The times become those of the later one that generates.
  void Add(const Usage& later) {
    tokens += later.tokens;
    truncated_texts += later.truncated_texts;
    cached_tokens += later.cached_tokens;
    output_tokens += later.output_tokens;
    waited += later.waited;
    if (later.output_tokens == 0) return;
    until_first_token = later.until_first_token;
    until_last_token = later.until_last_token;
  }

  int64_t tokens = 0;  // Special ones included, and after truncation.
  int64_t truncated_texts = 0;

  // If it generates text. The times are from its arrival.
  int64_t cached_tokens = 0;  // Of its prompt, which were not computed.
  int64_t output_tokens = 0;
  std::chrono::nanoseconds until_first_token{};
  std::chrono::nanoseconds until_last_token{};
  // After Begin, for a place among the texts under way. It counts as queueing.
  std::chrono::nanoseconds waited{};
};

// The bytes of a KV cache: in use, and kept for later prompts that begin alike.
struct KvUse {
  int64_t active = 0;
  int64_t idle = 0;
};

struct Model;
class Span;

// What came of one step of an ensemble.
struct StepReport {
  const Model& model;
  absl::Status status;
  RequestTimes times;
  int64_t items;
  int batch_size;
};

// An invocation of no more than this can be decoded in microseconds.
inline constexpr int64_t kSmallInvocationBytes = 16 << 10;

// One request, as its servable sees it. The servable calls Begin, then
// AllocateOutput and Emit as it needs, and then End. It may do so from any
// thread, but from one at a time. The const methods are thread-safe.
class Invocation {
 public:
  // In the order of the signature's. Those given to End are followed by the
  // next state, in the order of the initial one. An output that was allocated
  // must be exactly that memory. Any other is copied, so it must own or share
  // its elements.
  using Outputs = std::vector<Tensor>;
  using Resume = absl::AnyInvocable<void(absl::Status)>;

  virtual ~Invocation() = default;

  virtual const RequestParameters& parameters() const = 0;
  // Under the model's queue policy. The lowest goes first.
  virtual uint64_t priority() const = 0;
  virtual std::chrono::steady_clock::time_point deadline() const = 0;
  // Requested when the client has gone.
  virtual std::stop_token stop() const = 0;
  // Whether the client can take more than one reply.
  virtual bool streams() const = 0;
  // The size of its message, by which to guess its work before Begin.
  virtual int64_t bytes() const { return 0; }
  // Whether Begin takes only microseconds. If the answer does too, the servable
  // may give it within Submit.
  virtual bool is_small() const { return false; }
  // Where to add the phases of its work, until End. Null unless it is traced.
  virtual Span* span() const { return nullptr; }

  // Ends the request's wait in the queue, and returns its inputs, with its
  // state last. They live until End. An error is to be passed to End.
  //
  // Their names and types are the signature's. The servable checks their
  // shapes, and that each is there once. Decoding them takes time in proportion
  // to their size, which is why this is not done before Submit.
  virtual absl::StatusOr<absl::Span<const NamedTensor>> Begin() = 0;

  // After Begin: whether an output is read. If not, it may have no elements.
  virtual bool wants_output(int /*output*/) const { return true; }

  // Memory for one of the next reply's outputs, aligned for every element type.
  // It is in the reply itself if possible, which saves a copy. Call it at most
  // once for each output of a reply.
  //
  // An error is to be passed to End. If it was only that the client has replies
  // to read first, the invocation is submitted again when there is room. So
  // allocate before computing. After an Emit, it is the sending that waits.
  virtual absl::StatusOr<void*> AllocateOutput(int output, size_t bytes) = 0;

  // Sends a reply that is not the last. Call nothing else but the const methods
  // until `when_sent` has been called, so that a client that reads slowly slows
  // only its own requests. A stream is answered in order, so this also waits
  // for the earlier requests of the stream: hold nothing meanwhile that one of
  // those may be waiting for.
  //
  // `when_sent` is called once, never from within Emit, and on a thread that it
  // must not hold up. An error means that the reply will not arrive, as when
  // the client has gone or the call does not stream. It is to be passed to End.
  virtual void Emit(Outputs partial, Resume when_sent) = 0;

  // Optional, before End.
  virtual void NoteUsage(const Usage& /*usage*/) {}
  virtual void NoteStep(const StepReport& /*report*/) {}

  // Gives the last reply, or the error. It may destroy the invocation, and the
  // servable too. `batch_size` is the most requests that were computed together
  // with this one, itself included.
  virtual void End(absl::StatusOr<Outputs> last, int batch_size) = 0;
};

// One loaded version of a model, of any kind. Thread-safe.
class Servable {
 public:
  virtual ~Servable() = default;

  virtual const Signature& signature() const = 0;

  // Returns at once, since it may be on a transport's thread. The servable must
  // call End on `call` exactly once, and soon after its stop or its deadline.
  // Both objects last until then.
  virtual void Submit(Invocation& call) const = 0;

  // For the metrics.
  virtual int64_t weight_bytes() const { return 0; }
  virtual CacheStats cache_stats() const { return {}; }
  virtual std::optional<KvUse> kv_use() const { return std::nullopt; }

  // As Session::StartProfile. Null if it runs no graph of its own.
  virtual std::shared_ptr<const Profiler> StartProfile() const {
    return nullptr;
  }

  // Writes whatever would make the next start faster. The server calls it as it
  // stops, since the process may end without destroying its models.
  virtual void SaveCaches() const {}
};

}  // namespace inlay

#endif  // SERVER_MODEL_SERVABLE_H_
