#include "server/service/profile.h"

#include <algorithm>
#include <memory>
#include <thread>

namespace inlay {
namespace {

struct ProfiledModel {
  const Model* model;
  std::shared_ptr<const Profiler> profiler;  // Null if it has no graph.
};

// A model's alternative servable has the same graph as its main one.
void StartProfiles(const Model& model, std::vector<ProfiledModel>& started) {
  if (std::ranges::count(started, &model, &ProfiledModel::model) != 0) return;
  started.push_back({&model, model.servable->StartProfile()});
  for (const ModelHandle& member : model.members)
    StartProfiles(*member, started);
}

}  // namespace

std::vector<ModelProfile> ProfileModel(const Model& model,
                                       std::chrono::duration<double> time,
                                       absl::FunctionRef<bool()> ends_early) {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::milliseconds kLookInterval{100};
  std::vector<ProfiledModel> started;
  StartProfiles(model, started);
  const Clock::time_point end =
      Clock::now() + std::chrono::ceil<Clock::duration>(time);
  while (Clock::now() < end && !ends_early())
    std::this_thread::sleep_until(std::min(end, Clock::now() + kLookInterval));
  std::vector<ModelProfile> profiles;
  for (const auto& [each, profiler] : started) {
    if (profiler)
      profiles.push_back({each->name, each->version, profiler->totals()});
  }
  return profiles;
}

}  // namespace inlay
