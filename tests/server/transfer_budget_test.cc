#include "server/admission/transfer_budget.h"

#include <gtest/gtest.h>

#include <chrono>
#include <future>
#include <list>
#include <memory>
#include <random>
#include <thread>
#include <vector>

#include "server/admission/payload.h"

namespace inlay {
namespace {

using Account = TransferBudget::Account;
using Lease = TransferBudget::Lease;
using enum TransferBudget::Use;

constexpr int64_t kUnit = 10'000;
constexpr int64_t kLimit = 100 * kUnit;
constexpr std::chrono::hours kEndless{1};
constexpr std::chrono::seconds kNoTime{0};

std::shared_ptr<Account> Open(TransferBudget& budget) {
  return std::make_shared<Account>(budget);
}

Lease Take(Lease lease, int64_t bytes) {
  EXPECT_TRUE(lease.TryResize(bytes));
  return lease;
}

// Takes replies that are not yet awaited, until one is refused.
std::list<Lease> Fill(const std::shared_ptr<Account>& account, int64_t bytes) {
  std::list<Lease> leases;
  while (leases.emplace_back(account, kReply, /*turn=*/2).TryResize(bytes)) {
  }
  leases.pop_back();
  return leases;
}

std::future<bool> Await(Lease& lease, int64_t bytes,
                        std::stop_token stop = {}) {
  std::promise<bool> granted;
  std::future<bool> result = granted.get_future();
  lease.Await(bytes, std::move(stop),
              [granted = std::move(granted)](bool is) mutable {
                granted.set_value(is);
              });
  return result;
}

TEST(TransferBudget, EachClientLeavesRoomForTheNext) {
  TransferBudget budget(kLimit, kEndless);
  const auto first = Fill(Open(budget), kUnit);
  const auto second = Fill(Open(budget), kUnit);
  EXPECT_EQ(first.size(), 50);
  EXPECT_EQ(second.size(), 25);
  EXPECT_EQ(budget.load().reply_bytes, 75 * kUnit);
  EXPECT_EQ(Fill(Open(budget), kUnit).size(), 5);
}

TEST(TransferBudget, AConnectionGainsNoRoomByItsStreams) {
  TransferBudget budget(kLimit, kEndless);
  const auto connection = Open(budget);
  std::list<Lease> leases;
  for (int i = 0; i < 50; ++i)
    leases.splice(leases.end(),
                  Fill(std::make_shared<Account>(budget, connection), kUnit));
  EXPECT_EQ(leases.size(), 75);
  EXPECT_EQ(Fill(Open(budget), kUnit).size(), 5);
}

TEST(TransferBudget, ManyClientsRepliesLeaveRoomForRequests) {
  TransferBudget budget(kLimit, kEndless);
  std::list<Lease> leases;
  for (int i = 0; i < 100; ++i) {
    Lease reply(Open(budget), kReply, /*turn=*/2);
    if (reply.TryResize(kUnit)) leases.push_back(std::move(reply));
  }
  EXPECT_EQ(leases.size(), 87);
  EXPECT_TRUE(Lease(Open(budget), kRequest, TransferBudget::kNoTurn)
                  .TryResize(2 * kUnit));
}

TEST(TransferBudget, OneLeaseAtATimeMayHaveAnySize) {
  TransferBudget budget(kLimit, kEndless);
  Lease huge = Take({Open(budget), kRequest}, 5 * kLimit);
  EXPECT_EQ(Fill(Open(budget), kUnit).size(), 50);
  Lease next(Open(budget), kRequest);
  EXPECT_FALSE(next.TryResize(5 * kLimit));
  std::future<bool> granted = Await(next, 5 * kLimit);
  EXPECT_EQ(budget.load().waiting, 1);
  huge = {};
  EXPECT_TRUE(granted.get());
  EXPECT_EQ(budget.load().request_bytes, 5 * kLimit);
}

TEST(TransferBudget, NoOverdraftIsGrantedWhileTheLimitIsPassed) {
  TransferBudget budget(kLimit, kEndless);
  Lease left_over(Open(budget), kReply);
  left_over.Resize(kLimit + 1);
  EXPECT_FALSE(Lease(Open(budget), kReply).TryResize(kUnit));
  left_over.Resize(kLimit);
  EXPECT_TRUE(Lease(Open(budget), kReply).TryResize(kUnit));
}

TEST(TransferBudget, TheAwaitedReplyIsNotHeldBackByLaterOnes) {
  TransferBudget budget(kLimit, kEndless);
  const auto account = Open(budget);
  const auto later = Fill(account, kUnit);
  Lease first(account, kReply, /*turn=*/1);
  std::future<bool> granted = Await(first, kLimit);
  EXPECT_EQ(budget.load().waiting, 1);
  account->set_turn(1);
  EXPECT_TRUE(granted.get());
}

TEST(TransferBudget, AWaitEndsWhenItIsStopped) {
  TransferBudget budget(kLimit, kEndless);
  const auto account = Open(budget);
  Lease first(account, kReply, /*turn=*/1);
  Lease second(account, kReply, /*turn=*/2);
  std::stop_source stops[2];
  std::future<bool> earlier = Await(first, kLimit, stops[0].get_token());
  std::future<bool> later = Await(second, kLimit, stops[1].get_token());
  stops[1].request_stop();
  EXPECT_FALSE(later.get());
  EXPECT_EQ(budget.load().waiting, 1);
  stops[0].request_stop();
  EXPECT_FALSE(earlier.get());
}

TEST(TransferBudget, CutsOffOnlyWhatHasStalledAndIsInTheWay) {
  TransferBudget budget(kLimit, kNoTime);
  const Lease overdraft = Take({Open(budget), kRequest}, 5 * kLimit);
  const Lease computing = Take({Open(budget), kReply}, 40 * kUnit);
  Lease small = Take({Open(budget), kReply}, 5 * kUnit);
  Lease large = Take({Open(budget), kReply}, 30 * kUnit);
  std::vector<int> cut;
  small.Transfer(0, [&] { cut.push_back(5); });
  large.Transfer(0, [&] { cut.push_back(30); });

  EXPECT_TRUE(Lease(Open(budget), kRequest).TryResize(2 * kUnit));
  EXPECT_FALSE(Lease(Open(budget), kRequest).TryResize(70 * kUnit));
  EXPECT_TRUE(cut.empty());
  EXPECT_TRUE(Lease(Open(budget), kRequest).TryResize(20 * kUnit));
  EXPECT_EQ(cut, std::vector{30});
  EXPECT_TRUE(small.EndTransfer());
  EXPECT_FALSE(large.EndTransfer());
  EXPECT_EQ(budget.load().cut_off, 1);
}

TEST(TransferBudget, ALargeClientIsCutOffSoonerThanASmallOneIsRefused) {
  constexpr std::chrono::seconds kPatience{16};
  TransferBudget budget(kLimit, kPatience);
  const Lease overdraft = Take({Open(budget), kRequest}, 5 * kLimit);
  Lease large = Take({Open(budget), kRequest}, 70 * kUnit);
  int large_cuts = 0;
  large.Transfer(0, [&] { ++large_cuts; });
  std::list<Lease> small;
  while (small.emplace_back(Open(budget), kRequest).TryResize(kUnit))
    small.back().Transfer(0, [] { ADD_FAILURE(); });

  std::this_thread::sleep_for(kPatience / 16);
  EXPECT_FALSE(Lease(Open(budget), kRequest).TryResize(10 * kUnit));
  EXPECT_FALSE(Lease(Open(budget), kReply).TryResize(kUnit));  // It can wait.
  EXPECT_EQ(large_cuts, 0);
  EXPECT_TRUE(Lease(Open(budget), kRequest).TryResize(kUnit));
  EXPECT_EQ(large_cuts, 1);
}

TEST(TransferBudget, AStalledStreamLosesAllThatIsBehindItsReply) {
  TransferBudget budget(kLimit, kNoTime);
  std::list<Lease> unread = Fill(Open(budget), kUnit);
  int cuts = 0;
  unread.front().Transfer(0, [&] { ++cuts; });
  Lease other(Open(budget), kRequest, TransferBudget::kNoTurn);
  EXPECT_TRUE(other.TryResize(70 * kUnit));
  EXPECT_EQ(cuts, 1);
  other = {};
  unread.clear();
  EXPECT_EQ(Fill(Open(budget), kUnit).size(), 50);
}

TEST(TransferBudget, ManyClientsAllFinishWithinTheLimit) {
  constexpr int64_t kLargest = 2 * kLimit;
  TransferBudget budget(kLimit, kEndless);
  const auto client = [&](int seed) {
    std::minstd_rand random(seed);
    const auto account = Open(budget);
    for (int i = 0; i < 200; ++i) {
      Lease lease(account, kReply);
      for (const int64_t most : {kLimit / 2, kLargest})
        ASSERT_TRUE(Await(lease, 1 + random() % most).get());
      ASSERT_LE(budget.load().reply_bytes, kLimit + kLargest);
    }
  };
  std::vector<std::jthread> clients;
  for (int seed = 1; seed <= 6; ++seed) clients.emplace_back(client, seed);
  clients.clear();
  EXPECT_EQ(budget.load().reply_bytes, 0);
}

TEST(Payload, IsLentLittleMoreThanHasCome) {
  TransferBudget budget(kLimit, kEndless);
  Payload payload(Open(budget), Payload::Size::kExactly, 60 * kUnit);
  const std::string piece(kUnit / 2, 'x');
  for (int i = 1; i <= 120; ++i) {
    ASSERT_TRUE(payload.Append(piece));
    EXPECT_LE(payload.bytes().capacity(), budget.load().request_bytes);
    EXPECT_LE(budget.load().request_bytes, 8 * payload.size());
  }
  EXPECT_EQ(payload.bytes(), std::string(60 * kUnit, 'x'));
  payload.Clear();
  EXPECT_EQ(budget.load().request_bytes, 0);
}

}  // namespace
}  // namespace inlay
