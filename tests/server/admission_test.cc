#include "server/admission.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <vector>

namespace inlay {
namespace {

using ::testing::HasSubstr;
using Ticket = Admission::Ticket;

// Admits requests of `bytes` until one is refused.
std::vector<Ticket> Fill(Admission& admission, const char* model,
                         int64_t bytes) {
  std::vector<Ticket> tickets;
  for (auto ticket = admission.Admit(model, bytes); ticket.ok();
       ticket = admission.Admit(model, bytes)) {
    tickets.push_back(*std::move(ticket));
  }
  return tickets;
}

TEST(Admission, BoundsEachModelsRequests) {
  Admission admission({.requests = 3, .bytes = 1000});
  std::vector<Ticket> tickets = Fill(admission, "a", 1);
  EXPECT_EQ(tickets.size(), 3);
  EXPECT_THAT(admission.Admit("a", 1).status().ToString(),
              HasSubstr("--queue-requests"));
  EXPECT_TRUE(admission.Admit("b", 1).ok());
  tickets[0].Answer(1);
  EXPECT_TRUE(admission.Admit("a", 1).ok());
}

TEST(Admission, ABusyModelLeavesBytesForTheOthers) {
  Admission admission({.requests = 1000, .bytes = 1000});
  const std::vector<Ticket> first = Fill(admission, "a", 10);
  EXPECT_THAT(admission.Admit("a", 10).status().ToString(),
              HasSubstr("--queue-size"));
  const std::vector<Ticket> second = Fill(admission, "b", 10);
  EXPECT_GT(first.size(), 80);
  EXPECT_GT(second.size(), 5);
  EXPECT_LE(first.size() + second.size(), 100);
}

TEST(Admission, ARequestOfAnySizeMayHaveTheQueueToItself) {
  Admission admission({.requests = 10, .bytes = 1000});
  EXPECT_EQ(Fill(admission, "a", 5000).size(), 1);
}

TEST(Admission, UnsentRepliesHoldTheirBytes) {
  Admission admission({.requests = 10, .bytes = 1000});
  std::vector<Ticket> tickets = Fill(admission, "a", 1);
  for (Ticket& ticket : tickets) ticket.Answer(100);
  EXPECT_EQ(admission.LoadOf("a").bytes, 1000);
  EXPECT_FALSE(admission.Admit("a", 1).ok());
  tickets.clear();
  EXPECT_EQ(admission.LoadOf("a").bytes, 0);
  EXPECT_TRUE(admission.Admit("a", 1).ok());
}

TEST(Admission, ClosingCountsWhatIsLeftAndRefusesMore) {
  Admission admission({.requests = 2, .bytes = 1000});
  std::vector<Ticket> tickets = Fill(admission, "a", 1);
  tickets[0].Begin();
  EXPECT_EQ(admission.LoadOf("a").waiting, 1);
  EXPECT_EQ(admission.Close(std::chrono::seconds(0)), 2);
  EXPECT_TRUE(absl::IsUnavailable(admission.Admit("b", 1).status()));
}

}  // namespace
}  // namespace inlay
