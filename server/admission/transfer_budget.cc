#include "server/admission/transfer_budget.h"

#include <algorithm>
#include <functional>

namespace inlay {
namespace {

// An account must leave free this many times what it holds, up to a share of
// the limit. So whatever larger clients do, a smaller one finds room.
constexpr int64_t kFreePerHeld = 4;
constexpr int64_t kReservedShare = 4;

// A reply can wait for room, but a request that is arriving cannot. So replies
// leave more free, unless they are small.
constexpr int64_t kFreePerReplyByte = 64;
constexpr int64_t kRequestsShare = 8;

// An account with more than this share of the limit is short of room through
// its own doing.
constexpr int64_t kLargeShare = 8;

// A request that finds no room is lost. So rather than refuse one from a client
// that holds under the first share of the limit, a client that holds over the
// second is cut off, after only the third share of the usual patience.
constexpr int64_t kSmallClientShare = 32;
constexpr int64_t kLargeClientShare = 16;
constexpr int64_t kShortPatienceShare = 16;

// A transfer has stalled unless it keeps moving a step: this share of its
// lease, so that a trickle does not hold much for long. Many slow transfers
// together hold much too, so a step has a least size.
constexpr int64_t kStepsPerLease = 32;
constexpr int64_t kLeastStepBytes = 512 << 10;
// Every other large message may be waiting for the overdraft, so it must move
// faster, up to an eighth of a gigabit link's speed.
constexpr int64_t kStepsPerOverdraft = 4;
constexpr int64_t kLongestStepBytes = 32 << 20;

// How often waiters look for stalls and stops, of which nothing tells them.
constexpr std::chrono::milliseconds kLookInterval{50};

}  // namespace

struct TransferBudget::Entry {
  Entry(Account& account, bool in_order)
      : account(account), in_order(in_order) {}

  // What cutting it off would free.
  int64_t at_stake() const {
    if (account.is_cut_off_) return 0;
    return in_order ? account.held_.load() : counted;
  }

  Account& account;
  const bool in_order;

  // Guarded by the budget's lock.
  int64_t counted = 0;  // In the total and the account.
  bool is_cut_off = false;
  absl::AnyInvocable<void()> cut_off;

  std::atomic<Clock::time_point> stepped;
  // Only the lease's owner uses these.
  bool in_transfer = false;
  int64_t moved = 0;  // Since then.
  int64_t step = 0;
  // How long it had stalled when a transfer last ended. The next goes on from
  // that.
  Clock::duration stalled_for{};
};

struct TransferBudget::Waiter {
  Lease& lease;
  int64_t bytes;
  std::stop_token stop;
  absl::AnyInvocable<void(bool)> then;
  bool granted = false;
};

TransferBudget::Account::Account(TransferBudget& budget,
                                 std::shared_ptr<Account> parent)
    : budget_(budget), parent_(std::move(parent)) {}

TransferBudget::Account::~Account() = default;

void TransferBudget::Account::set_turn(int64_t turn) {
  if (turn_.exchange(turn) == turn || budget_.waiters_ == 0) return;
  const std::lock_guard lock(budget_.mutex_);
  if (!waiters_.empty()) budget_.Wake();
}

bool TransferBudget::Account::holds_much() const {
  return held_ > budget_.limit_ / kLargeShare || budget_.crowded_;
}

TransferBudget::Lease::Lease() = default;

TransferBudget::Lease::Lease(std::shared_ptr<Account> account, Use use,
                             int64_t turn)
    : account_(std::move(account)), use_(use), turn_(turn) {}

TransferBudget::Lease::Lease(Lease&& other) noexcept {
  *this = std::move(other);
}

TransferBudget::Lease& TransferBudget::Lease::operator=(
    Lease&& other) noexcept {
  Resize(0);
  account_ = std::move(other.account_);
  use_ = other.use_;
  turn_ = other.turn_;
  bytes_ = std::exchange(other.bytes_, 0);
  entry_ = std::move(other.entry_);
  return *this;
}

TransferBudget::Lease::~Lease() { Resize(0); }

bool TransferBudget::Lease::TryResize(int64_t bytes) {
  if (bytes <= std::max(bytes_, kFreeBytes)) {
    Resize(bytes);
    return true;
  }
  const std::lock_guard lock(budget().mutex_);
  return budget().Grant(*this, bytes);
}

void TransferBudget::Lease::Resize(int64_t bytes) {
  if (bytes == bytes_ || (entry_ == nullptr && bytes <= kFreeBytes)) {
    bytes_ = bytes;
    return;
  }
  TransferBudget& own = budget();
  std::unique_ptr<Entry> ended;  // Its function is destroyed without the lock.
  const std::lock_guard lock(own.mutex_);
  own.Record(*this, bytes,
             entry_ != nullptr && own.overdraft_ == entry_.get() &&
                 bytes > kFreeBytes && !own.Fits(*this, bytes, own.total_));
  if (bytes > 0) return;
  own.transfers_.erase(entry_.get());
  ended = std::move(entry_);
}

void TransferBudget::Lease::Await(int64_t bytes, std::stop_token stop,
                                  absl::AnyInvocable<void(bool)> then) {
  if (TryResize(bytes)) return then(true);
  TransferBudget& own = budget();
  const std::lock_guard lock(own.mutex_);
  if (account_->waiters_.empty()) own.waiting_.push_back(account_.get());
  account_->waiters_.emplace(
      turn_, std::make_unique<Waiter>(
                 Waiter{*this, bytes, std::move(stop), std::move(then)}));
  ++own.waiters_;
  own.Wake();
}

bool TransferBudget::Lease::Advance(int64_t bytes) {
  if ((entry_->moved += bytes) >= entry_->step) {
    entry_->moved = 0;
    entry_->stepped = Clock::now();
    entry_->stalled_for = {};
  }
  return entry_->in_transfer;
}

void TransferBudget::Lease::BeginTransfer(absl::AnyInvocable<void()> cut_off) {
  entry_->in_transfer = true;
  entry_->stepped = Clock::now() - entry_->stalled_for;
  const std::lock_guard lock(budget().mutex_);
  std::swap(entry_->cut_off, cut_off);
  if (!entry_->is_cut_off) budget().transfers_.insert(entry_.get());
}

bool TransferBudget::Lease::EndTransfer() {
  if (entry_ == nullptr || !std::exchange(entry_->in_transfer, false))
    return true;
  entry_->stalled_for = Clock::now() - entry_->stepped.load();
  const std::lock_guard lock(budget().mutex_);
  budget().transfers_.erase(entry_.get());
  return !entry_->is_cut_off;
}

TransferBudget::TransferBudget(int64_t limit, Clock::duration patience)
    : limit_(limit),
      patience_(patience),
      thread_(std::bind_front(&TransferBudget::ServeWaiters, this)) {}

TransferBudget::~TransferBudget() = default;

TransferBudget::Load TransferBudget::load() const {
  const std::lock_guard lock(mutex_);
  return {.request_bytes = bytes_[static_cast<int>(Use::kRequest)],
          .reply_bytes = bytes_[static_cast<int>(Use::kReply)],
          .waiting = waiters_,
          .cut_off = cut_off_};
}

bool TransferBudget::Grant(Lease& lease, int64_t bytes) {
  const Entry* entry = lease.entry_.get();
  const Account& account = *lease.account_;
  if (account.is_cut_off_ || (entry != nullptr && entry->is_cut_off))
    return false;
  const bool is_awaited =
      lease.turn_ != kAnyTurn && lease.turn_ == account.turn_;
  const bool may_overdraw = is_awaited || lease.turn_ == kAnyTurn;
  const auto take = [&] {
    if (!Allows(lease, bytes, may_overdraw, total_)) return false;
    Record(lease, bytes, /*overdrawn=*/!Fits(lease, bytes, total_));
    return true;
  };
  if (take()) return true;
  const int64_t besides = account.held_ - (entry ? entry->counted : 0);
  if (!is_awaited && besides > limit_ / kLargeShare) return false;
  CutOffStalled(lease, bytes, may_overdraw);
  if (take()) return true;
  CutOffForSmallRequest(lease, bytes, may_overdraw);
  return take();
}

// Whether the lease could have `bytes`, if all leases held `total` now.
bool TransferBudget::Fits(const Lease& lease, int64_t bytes,
                          int64_t total) const {
  const int64_t added = bytes - (lease.entry_ ? lease.entry_->counted : 0);
  const int64_t held = lease.account_->held_ + added;
  const bool could_wait =
      lease.use_ == Use::kReply && held > bytes &&
      (lease.turn_ == kAnyTurn || lease.turn_ != lease.account_->turn_);
  const int64_t family = lease.account_->root().family_held_ + added;
  const int64_t reserve =
      kFreePerHeld * std::min(family, limit_ / kReservedShare / kFreePerHeld);
  const int64_t for_requests =
      lease.use_ == Use::kReply
          ? kFreePerReplyByte *
                std::min(bytes, limit_ / kRequestsShare / kFreePerReplyByte)
          : 0;
  // Stopping its replies sooner leaves a client room to send requests.
  return limit_ - total - added >=
         std::max({reserve, for_requests, could_wait ? held : 0});
}

// The same, or as the overdraft. What an overdraft leaves in a connection's
// buffer may pass the limit, and there is no other until that has gone.
bool TransferBudget::Allows(const Lease& lease, int64_t bytes,
                            bool may_overdraw, int64_t total) const {
  return Fits(lease, bytes, total) ||
         (may_overdraw &&
          (overdraft_ != nullptr ? overdraft_ == lease.entry_.get()
                                 : total <= limit_));
}

void TransferBudget::CutOffStalled(const Lease& lease, int64_t bytes,
                                   bool may_overdraw) {
  const Clock::time_point now = Clock::now();
  const auto has_stalled = [&](const Entry* entry) {
    return entry != lease.entry_.get() &&
           now - entry->stepped.load() >= patience_;
  };
  if (may_overdraw && transfers_.contains(overdraft_) &&
      has_stalled(overdraft_))
    return CutOff(*overdraft_);
  if (now < next_search_) return;
  // Otherwise each of many waiters would search in vain.
  if (!CutOffLargest(lease, bytes, may_overdraw, has_stalled))
    next_search_ = now + patience_ / kStepsPerLease;
}

// It does not wait for `next_search_`, since such a request gets no second try.
void TransferBudget::CutOffForSmallRequest(const Lease& lease, int64_t bytes,
                                           bool may_overdraw) {
  const int64_t wanted = lease.account_->root().family_held_ + bytes -
                         (lease.entry_ ? lease.entry_->counted : 0);
  if (lease.use_ != Use::kRequest || wanted > limit_ / kSmallClientShare)
    return;
  const Clock::time_point now = Clock::now();
  CutOffLargest(lease, bytes, may_overdraw, [&](const Entry* other) {
    return other->account.holds_over(limit_ / kLargeClientShare) &&
           now - other->stepped.load() >= patience_ / kShortPatienceShare;
  });
}

// Cuts off no more than it must, and none if that would not be enough. Returns
// false if there was none that it might cut off.
bool TransferBudget::CutOffLargest(
    const Lease& lease, int64_t bytes, bool may_overdraw,
    absl::FunctionRef<bool(const Entry*)> may_go) {
  std::vector<Entry*> candidates;
  int64_t left = total_;
  for (Entry* entry : transfers_) {
    if (entry->at_stake() == 0 || !may_go(entry)) continue;
    candidates.push_back(entry);
    left -= entry->at_stake();
  }
  if (!Allows(lease, bytes, may_overdraw, left)) return !candidates.empty();
  std::ranges::sort(candidates, std::greater(), &Entry::at_stake);
  for (Entry* entry : candidates) {
    if (Allows(lease, bytes, may_overdraw, total_)) break;
    CutOff(*entry);
  }
  return !candidates.empty();
}

void TransferBudget::CutOff(Entry& entry) {
  entry.is_cut_off = true;
  transfers_.erase(&entry);
  if (overdraft_ == &entry) overdraft_ = nullptr;
  Count(entry, 0);
  if (entry.in_order && !std::exchange(entry.account.is_cut_off_, true))
    total_ -= entry.account.held_;
  ++cut_off_;
  entry.cut_off();
}

void TransferBudget::Record(Lease& lease, int64_t bytes, bool overdrawn) {
  const int64_t before = lease.entry_ ? lease.bytes_ : 0;
  if (!lease.entry_)
    lease.entry_ =
        std::make_unique<Entry>(*lease.account_, lease.turn_ > kAnyTurn);
  Entry& entry = *lease.entry_;
  if (overdrawn) {
    overdraft_ = &entry;
  } else if (overdraft_ == &entry) {
    overdraft_ = nullptr;
  }
  Count(entry, overdrawn || entry.is_cut_off ? 0 : bytes);
  bytes_[static_cast<int>(lease.use_)] += bytes - before;
  lease.bytes_ = bytes;
  entry.step = std::max(
      {bytes / kStepsPerLease, kLeastStepBytes,
       overdrawn ? std::min(bytes / kStepsPerOverdraft, kLongestStepBytes)
                 : 0});
  // While some wait, the small requests of others would each wake the thread.
  constexpr int64_t kNoticedShare = 1024;
  if (before - bytes > limit_ / kNoticedShare ||
      (before > bytes && !entry.account.waiters_.empty()))
    Wake();
}

void TransferBudget::Count(Entry& entry, int64_t bytes) {
  const int64_t added = bytes - std::exchange(entry.counted, bytes);
  if (!entry.account.is_cut_off_) total_ += added;
  entry.account.held_ += added;
  entry.account.root().family_held_ += added;
  // One client that does not read may hold half.
  crowded_ = total_ > limit_ / 2 + limit_ / kLargeShare;
}

void TransferBudget::Wake() {
  if (waiters_ > 0 && !std::exchange(changed_, true)) change_.notify_one();
}

// Grants an account's leases in turn, until one does not fit. With
// `all_stopped`, it also looks past that one for those that are stopped.
void TransferBudget::EndWaits(Account& account, bool all_stopped,
                              Waiters& ended) {
  bool is_first = true;
  for (auto place = account.waiters_.begin();
       place != account.waiters_.end() && (is_first || all_stopped);) {
    Waiter& waiter = *place->second;
    const bool stopped = waiter.stop.stop_requested();
    waiter.granted = is_first && !stopped && Grant(waiter.lease, waiter.bytes);
    if (stopped || waiter.granted) {
      ended.push_back(std::move(place->second));
      place = account.waiters_.erase(place);
      --waiters_;
    } else {
      is_first = false;
      ++place;
    }
  }
}

void TransferBudget::ServeWaiters(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  Clock::time_point next_look;
  while (change_.wait(lock, stop, [this] { return waiters_ > 0; })) {
    change_.wait_until(lock, stop, next_look, [this] { return changed_; });
    changed_ = false;
    const bool looks = Clock::now() >= next_look;
    if (looks) next_look = Clock::now() + kLookInterval;

    Waiters ended;
    std::list<Account*> served;
    for (auto next = waiting_.begin(); next != waiting_.end();) {
      const auto account = next++;
      const size_t before = ended.size();
      EndWaits(**account, looks, ended);
      if ((*account)->waiters_.empty()) {
        waiting_.erase(account);
      } else if (ended.size() > before) {
        served.splice(served.end(), waiting_, account);
      }
    }
    waiting_.splice(waiting_.end(), served);

    lock.unlock();
    for (const auto& waiter : ended) waiter->then(waiter->granted);
    ended.clear();
    lock.lock();
  }
}

}  // namespace inlay
