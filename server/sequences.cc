#include "server/sequences.h"

#include <functional>
#include <utility>

#include "engine/tensor/status.h"
#include "server/names.h"

namespace inlay {
namespace {

// Expiry itself is exact. This is how long the memory may outlast it.
constexpr std::chrono::milliseconds kSweepInterval{250};

int64_t BytesOf(const Sequences::State& state) {
  int64_t bytes = 0;
  for (const NamedTensor& part : state) bytes += part.tensor.byte_size();
  return bytes;
}

absl::Status NotStarted(const Sequences::Key& key) {
  const SequenceId& id = std::get<SequenceId>(key);
  const auto* text = std::get_if<std::string>(&id);
  return Invalid(
      "sequence ",
      text != nullptr ? Quote(*text) : absl::StrCat(std::get<uint64_t>(id)),
      " needs sequence_start: it has not begun, has ended, was idle past "
      "max_sequence_idle_microseconds, had a request fail, or began with "
      "another model_version");
}

}  // namespace

bool Sequences::Sequence::has_expired() const {
  return !busy && (!newest || Clock::now() - idle_since >
                                  newest->sequence_rules->idle_limit);
}

ModelHandle Sequences::ModelOf(const Key& key) const {
  const Lock lock(mutex_);
  const auto found = table_.find(key);
  return found != table_.end() ? found->second.newest : nullptr;
}

void Sequences::Add(const Key& key, Step& step) {
  Lock lock(mutex_);
  auto place = table_.find(key);
  if (const absl::Status refusal = CheckArrival(place, key, step);
      !refusal.ok()) {
    lock.unlock();
    return step.Abandon(refusal);
  }
  if (table_.empty()) added_.notify_one();
  if (!sweeper_.joinable())
    sweeper_ = std::jthread(std::bind_front(&Sequences::Sweep, this));
  place = table_.try_emplace(place, key);
  Sequence& sequence = place->second;
  sequence.newest = step.marks().end ? nullptr : step.model();
  sequence.waiting.push_back(&step);
  if (!std::exchange(sequence.busy, true)) RunNext(place, lock);
}

absl::Status Sequences::CheckArrival(Table::iterator sequence, const Key& key,
                                     const Step& step) const {
  const bool known = sequence != table_.end();
  if (!step.marks().start) {
    const bool open = known && sequence->second.newest == step.model() &&
                      !sequence->second.has_expired();
    return open ? absl::OkStatus() : NotStarted(key);
  }
  if (known || std::ssize(table_) < limits_.count) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat("the server has ", table_.size(),
                   " sequences already (--max-sequences)"));
}

absl::Status Sequences::Finish(const Key& key, absl::StatusOr<State> state) {
  Lock lock(mutex_);
  const auto place = table_.find(key);
  absl::Status result =
      state.ok() ? Keep(place->second, *std::move(state)) : state.status();
  if (!result.ok()) Drop(place->second);
  RunNext(place, lock);
  return result;
}

void Sequences::Close(const Key& key) {
  const Lock lock(mutex_);
  const auto found = table_.find(key);
  if (found != table_.end()) found->second.newest = nullptr;
}

Sequences::Load Sequences::load() const {
  const Lock lock(mutex_);
  return {std::ssize(table_), bytes_};
}

absl::Status Sequences::Keep(Sequence& sequence, State state) {
  const int64_t growth = BytesOf(state) - BytesOf(sequence.state);
  if (growth > limits_.bytes - bytes_) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the sequences hold ", bytes_, " bytes of ", limits_.bytes,
                     ", and this one needs ", growth, " more (--state-size)"));
  }
  bytes_ += growth;
  sequence.state = std::move(state);
  return absl::OkStatus();
}

void Sequences::Drop(Sequence& sequence) {
  bytes_ -= BytesOf(std::exchange(sequence.state, {}));
  sequence.owner = nullptr;
}

// Steps that cannot run are answered last, since the server may be destroyed
// once they are.
void Sequences::RunNext(Table::iterator place, Lock& lock) {
  Sequence& sequence = place->second;
  std::vector<std::pair<Step*, absl::Status>> abandoned;
  Step* next = nullptr;
  while (next == nullptr && !sequence.waiting.empty()) {
    Step& step = *sequence.waiting.front();
    sequence.waiting.pop_front();
    absl::Status status =
        step.cancelled() ? absl::CancelledError("it was cancelled in the queue")
                         : absl::OkStatus();
    if (status.ok() && step.marks().start) {
      sequence.owner = step.model();
      status = Keep(sequence, step.model()->sequence_rules->InitialState());
    }
    if (!sequence.owner) status.Update(NotStarted(place->first));
    if (status.ok()) {
      next = &step;
    } else {
      Drop(sequence);
      abandoned.emplace_back(&step, status);
    }
  }
  State state;
  Table::node_type ended;  // It may hold a model, to be freed without the lock.
  if (next != nullptr) {
    state = sequence.state;
  } else if (sequence.newest && sequence.owner) {
    sequence.busy = false;
    sequence.idle_since = Clock::now();
  } else {
    bytes_ -= BytesOf(sequence.state);
    ended = table_.extract(place);
  }
  lock.unlock();
  if (next != nullptr) next->Run(std::move(state));
  for (const auto& [step, status] : abandoned) step->Abandon(status);
}

void Sequences::Sweep(const std::stop_token& stop) {
  Lock lock(mutex_);
  while (!stop.stop_requested()) {
    added_.wait(lock, stop, [this] { return !table_.empty(); });
    added_.wait_for(lock, stop, kSweepInterval, [] { return false; });
    Table expired;
    for (auto next = table_.begin(); next != table_.end();) {
      const auto place = next++;
      if (!place->second.has_expired()) continue;
      bytes_ -= BytesOf(place->second.state);
      expired.insert(table_.extract(place));
    }
    lock.unlock();
    expired.clear();
    lock.lock();
  }
}

}  // namespace inlay
