// Bounds the memory whose lifetime is up to clients: requests that are still
// arriving or being decoded, and replies that have not been sent.
#ifndef SERVER_ADMISSION_TRANSFER_BUDGET_H_
#define SERVER_ADMISSION_TRANSFER_BUDGET_H_

#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <stop_token>
#include <thread>
#include <unordered_set>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/functional/any_invocable.h"
#include "absl/functional/function_ref.h"

namespace inlay {

// Memory is leased before it is allocated, from the account of one client.
//
// - The more an account holds, the more it must leave free. So a client that
//   takes much is held back while there is still room for the others.
// - One lease at a time may be an *overdraft*, which counts against no limit.
//   So a message of any size gets through, and waiting leases cannot deadlock.
// - If room is still short, transfers that have stalled are cut off.
//
// Thread-safe. It must outlive its leases.
class TransferBudget {
  struct Entry;
  struct Waiter;

 public:
  using Clock = std::chrono::steady_clock;
  enum class Use : uint8_t { kRequest, kReply };

  // A lease this small is always granted, and takes no lock. The limits on
  // connections and calls bound their number.
  static constexpr int64_t kFreeBytes = 1 << 10;
  // The turn of a lease that need not wait for another to be sent.
  static constexpr int64_t kAnyTurn = 0;
  // That of one that lasts until another is granted. It is never an overdraft.
  static constexpr int64_t kNoTurn = -1;

  class Account {
   public:
    // What it holds counts as its `parent`'s too, in what they must leave free.
    // So a client gains no room by opening more accounts.
    explicit Account(TransferBudget& budget,
                     std::shared_ptr<Account> parent = nullptr);
    ~Account();

    // For replies that are sent in order, whose turns count from 1. Says which
    // one the client is waiting for, having read all before it. Only that one
    // may be an overdraft.
    void set_turn(int64_t turn);

    // Whether the client should be left unread until it has taken some replies.
    bool holds_much() const;
    // Counting its parent, and the parent's other accounts.
    bool holds_over(int64_t bytes) const { return root().family_held_ > bytes; }

   private:
    friend class TransferBudget;

    Account& root() { return parent_ ? *parent_ : *this; }
    const Account& root() const { return parent_ ? *parent_ : *this; }

    TransferBudget& budget_;
    const std::shared_ptr<Account> parent_;
    std::atomic<int64_t> turn_ = kAnyTurn;
    // Changed under the budget's lock.
    std::atomic<int64_t> held_ = 0;
    std::atomic<int64_t> family_held_ = 0;  // With those of its children.
    bool is_cut_off_ = false;
    std::multimap<int64_t, std::unique_ptr<Waiter>> waiters_;  // By turn.
  };

  // Given back when it is destroyed. One thread uses it at a time.
  class Lease {
   public:
    Lease();
    Lease(std::shared_ptr<Account> account, Use use, int64_t turn = kAnyTurn);
    Lease(Lease&& other) noexcept;
    Lease& operator=(Lease&& other) noexcept;
    ~Lease();

    int64_t bytes() const { return bytes_; }

    // Returns false, and changes nothing, if there is no room to grow.
    [[nodiscard]] bool TryResize(int64_t bytes);

    // For shrinking, and for memory that takes the place of other memory.
    void Resize(int64_t bytes);

    // Grows when there is room, and calls `then` with true; or with false soon
    // after `stop`. That is before this returns, or on the budget's thread, so
    // it must be brief. Until then the lease must not be used or moved.
    void Await(int64_t bytes, std::stop_token stop,
               absl::AnyInvocable<void(bool)> then);

    // Says that the memory stays until the client has sent or read more, and
    // that it has just moved `bytes`. If it stalls while room is short,
    // `cut_off` is called, on any thread and under the budget's lock. It must
    // have the lease destroyed soon, and not itself use the budget. For a reply
    // that is sent in order, that goes for all of the account's leases.
    template <typename CutOff>
    void Transfer(int64_t bytes, const CutOff& cut_off) {
      if (entry_ != nullptr && !Advance(bytes)) BeginTransfer(cut_off);
    }

    // The client has done its part. Returns false if it was cut off first.
    [[nodiscard]] bool EndTransfer();

   private:
    friend class TransferBudget;

    TransferBudget& budget() const { return account_->budget_; }
    bool Advance(int64_t bytes);  // False if no transfer has begun.
    void BeginTransfer(absl::AnyInvocable<void()> cut_off);

    std::shared_ptr<Account> account_;
    Use use_ = Use::kRequest;
    int64_t turn_ = kAnyTurn;
    int64_t bytes_ = 0;
    std::unique_ptr<Entry> entry_;  // Null while it is free.
  };

  struct Load {
    int64_t request_bytes = 0;
    int64_t reply_bytes = 0;
    int64_t waiting = 0;  // Leases.
    int64_t cut_off = 0;  // Since the start.
  };

  // `patience` is how long a transfer may stall before it can be cut off.
  explicit TransferBudget(int64_t limit,
                          Clock::duration patience = std::chrono::seconds(2));
  ~TransferBudget();

  int64_t limit() const { return limit_; }
  Load load() const;

 private:
  using Waiters = std::vector<std::unique_ptr<Waiter>>;

  // These need the lock.
  bool Grant(Lease& lease, int64_t bytes);
  bool Fits(const Lease& lease, int64_t bytes, int64_t total) const;
  bool Allows(const Lease& lease, int64_t bytes, bool may_overdraw,
              int64_t total) const;
  void CutOffStalled(const Lease& lease, int64_t bytes, bool may_overdraw);
  void CutOffForSmallRequest(const Lease& lease, int64_t bytes,
                             bool may_overdraw);
  bool CutOffLargest(const Lease& lease, int64_t bytes, bool may_overdraw,
                     absl::FunctionRef<bool(const Entry*)> may_go);
  void CutOff(Entry& entry);
  void Record(Lease& lease, int64_t bytes, bool overdrawn);
  void Count(Entry& entry, int64_t bytes);
  void EndWaits(Account& account, bool all_stopped, Waiters& ended);
  void Wake();

  void ServeWaiters(const std::stop_token& stop);

  const int64_t limit_;
  const Clock::duration patience_;
  std::atomic<int64_t> waiters_ = 0;
  std::atomic<bool> crowded_ = false;  // As of the last change to a lease.

  mutable std::mutex mutex_;  // Also guards the accounts.
  // Less the overdraft, and what is cut off.
  int64_t total_ ABSL_GUARDED_BY(mutex_) = 0;
  // By use, with those.
  std::array<int64_t, 2> bytes_ ABSL_GUARDED_BY(mutex_){};
  int64_t cut_off_ ABSL_GUARDED_BY(mutex_) = 0;
  Entry* overdraft_ ABSL_GUARDED_BY(mutex_) = nullptr;
  std::unordered_set<Entry*> transfers_ ABSL_GUARDED_BY(mutex_);
  Clock::time_point next_search_
      ABSL_GUARDED_BY(mutex_);  // For stalled transfers.
  // In the order that they are served.
  std::list<Account*> waiting_ ABSL_GUARDED_BY(mutex_);
  // Since the waiters were last tried.
  bool changed_ ABSL_GUARDED_BY(mutex_) = false;
  std::condition_variable_any change_;
  std::jthread thread_;
};

}  // namespace inlay

#endif  // SERVER_ADMISSION_TRANSFER_BUDGET_H_
