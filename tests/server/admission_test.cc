#include "server/admission/admission.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <list>
#include <map>
#include <string>
#include <vector>

namespace inlay {
namespace {

using ::testing::HasSubstr;
using Permit = Admission::Permit;

// Each request comes from a client of its own, unless it is given one.
class AdmissionTest : public ::testing::Test {
 protected:
  absl::StatusOr<Permit> Admit(Admission& admission, const char* model,
                               int64_t bytes, QueueLoad* client = nullptr) {
    Model& named = models_[model];
    named.name = model;
    return admission.Admit(named, {},
                           client ? *client : clients_.emplace_back(), bytes);
  }

  // Admits requests of `bytes` until one is refused.
  std::vector<Permit> Fill(Admission& admission, const char* model,
                           int64_t bytes, QueueLoad* client = nullptr) {
    std::vector<Permit> permits;
    for (auto permit = Admit(admission, model, bytes, client); permit.ok();
         permit = Admit(admission, model, bytes, client)) {
      permits.push_back(*std::move(permit));
    }
    return permits;
  }

 private:
  std::map<std::string, Model> models_;
  std::list<QueueLoad> clients_;
};

TEST_F(AdmissionTest, ARequestThatFitsOnlyAloneLeavesRoomForSmallOnes) {
  Admission admission({.requests = 100, .bytes = 640});
  const absl::StatusOr<Permit> large = Admit(admission, "a", 5000);
  ASSERT_TRUE(large.ok());
  EXPECT_EQ(Fill(admission, "a", 2).size(), 5);
}

TEST_F(AdmissionTest, BoundsEachModelsRequests) {
  Admission admission({.requests = 3, .bytes = 1000});
  std::vector<Permit> permits = Fill(admission, "a", 1);
  EXPECT_EQ(permits.size(), 3);
  EXPECT_THAT(Admit(admission, "a", 1).status().ToString(),
              HasSubstr("--queue-requests"));
  EXPECT_TRUE(Admit(admission, "b", 1).ok());
  permits[0].Leave();
  EXPECT_TRUE(Admit(admission, "a", 1).ok());
}

TEST_F(AdmissionTest, BoundsWhatWaitsAtEachLevelOfEachVersion) {
  const Model first{.name = "a"};
  const Model second{.name = "a"};
  const QueueLevel level{.priority = 1, .max_waiting = 1};
  QueueLoad client;
  Admission admission({.requests = 10, .bytes = 1000});
  absl::StatusOr<Permit> permit = admission.Admit(first, level, client, 1);
  ASSERT_TRUE(permit.ok());
  EXPECT_THAT(admission.Admit(first, level, client, 1).status().ToString(),
              HasSubstr("max_queue_size"));
  EXPECT_TRUE(
      admission.Admit(first, {.priority = 2, .max_waiting = 1}, client, 1)
          .ok());
  EXPECT_TRUE(admission.Admit(second, level, client, 1).ok());
  EXPECT_EQ(admission.WaitingFor(first), 1);
  EXPECT_EQ(admission.WaitingFor(second), 0);

  permit->Begin();
  EXPECT_EQ(admission.WaitingFor(first), 0);
  EXPECT_TRUE(admission.Admit(first, level, client, 1).ok());
}

TEST_F(AdmissionTest, ABusyModelLeavesBytesForTheOthers) {
  Admission admission({.requests = 1000, .bytes = 1000});
  const std::vector<Permit> first = Fill(admission, "a", 10);
  EXPECT_THAT(Admit(admission, "a", 10).status().ToString(),
              HasSubstr("--queue-size"));
  const std::vector<Permit> second = Fill(admission, "b", 10);
  EXPECT_GT(first.size(), 80);
  EXPECT_GT(second.size(), 5);
  EXPECT_LE(first.size() + second.size(), 100);
}

TEST_F(AdmissionTest, ARequestOfAnySizeMayHaveTheQueueToItself) {
  Admission admission({.requests = 10, .bytes = 1000});
  EXPECT_EQ(Fill(admission, "a", 5000).size(), 1);
}

TEST_F(AdmissionTest, ABusyClientLeavesRoomForTheOthersOfItsModel) {
  for (const QueueLimits limits :
       {QueueLimits{.requests = 90, .bytes = 90'000},
        QueueLimits{.requests = 900, .bytes = 1000}}) {
    Admission admission(limits);
    QueueLoad busy;
    const std::vector<Permit> permits = Fill(admission, "a", 10, &busy);
    EXPECT_EQ(permits.size(), 80);
    EXPECT_GE(Fill(admission, "a", 10).size(), 8);
  }
}

TEST_F(AdmissionTest, ManyBusyClientsLeaveTheLastPlaces) {
  Admission admission({.requests = 900, .bytes = 90'000});
  QueueLoad busy[4];
  std::vector<std::vector<Permit>> held;
  for (QueueLoad& client : busy)
    held.push_back(Fill(admission, "a", 1, &client));
  EXPECT_EQ(Fill(admission, "a", 1).size(), 100 - 3 * 8);
}

TEST_F(AdmissionTest, APermitThatHasLeftHoldsOnlyTheDrain) {
  Admission admission({.requests = 10, .bytes = 1000});
  std::vector<Permit> permits = Fill(admission, "a", 1);
  for (Permit& permit : permits) permit.Leave();
  EXPECT_EQ(admission.LoadOf("a").bytes, 0);
  EXPECT_EQ(Fill(admission, "a", 1).size(), 10);
  EXPECT_EQ(admission.Close(std::chrono::seconds(0)), 10);
}

TEST_F(AdmissionTest, ClosingCountsWhatIsLeftAndRefusesMore) {
  Admission admission({.requests = 2, .bytes = 1000});
  std::vector<Permit> permits = Fill(admission, "a", 1);
  permits[0].Begin();
  EXPECT_EQ(admission.LoadOf("a").waiting, 1);
  EXPECT_EQ(admission.Close(std::chrono::seconds(0)), 2);
  EXPECT_TRUE(absl::IsUnavailable(Admit(admission, "b", 1).status()));
}

}  // namespace
}  // namespace inlay
