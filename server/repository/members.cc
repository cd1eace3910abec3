#include "server/repository/members.h"

#include <algorithm>
#include <deque>
#include <map>

#include "engine/tensor/quote.h"
#include "engine/tensor/status.h"

namespace inlay {
namespace {

// The limit on an ensemble's steps bounds this.
bool Calls(const Model& model, const std::string& name) {
  return std::ranges::any_of(model.members, [&](const ModelHandle& member) {
    return member->name == name || Calls(*member, name);
  });
}

}  // namespace

std::set<std::string> MembersOf(const Listing& listing,
                                const std::string& name) {
  std::set<std::string> members;
  const auto files = listing.find(name);
  if (files == listing.end() || files->second.empty()) return members;
  for (const DeclaredStep& step :
       files->second.begin()->second.version_policy.steps)
    members.insert(step.model);
  return members;
}

std::vector<std::string> MembersFirst(const Listing& listing,
                                      const std::vector<std::string>& names) {
  const auto listed_members = [&](const std::string& name) {
    std::set<std::string> members = MembersOf(listing, name);
    std::erase_if(members, [&](const std::string& member) {
      return !listing.contains(member);
    });
    return members;
  };
  return MembersFirst(listed_members, names);
}

std::vector<std::string> MembersFirst(
    absl::FunctionRef<std::set<std::string>(const std::string&)> members_of,
    const std::vector<std::string>& names) {
  std::vector<std::string> order;
  std::set<std::string> seen;
  // Each name, and whether its members are already above it.
  std::vector<std::pair<std::string, bool>> stack;
  for (auto name = names.rbegin(); name != names.rend(); ++name)
    stack.emplace_back(*name, false);
  while (!stack.empty()) {
    const auto [name, is_expanded] = stack.back();
    stack.pop_back();
    if (is_expanded) order.push_back(name);
    if (!seen.insert(name).second) continue;
    stack.emplace_back(name, true);
    for (const std::string& member : members_of(name))
      stack.emplace_back(member, false);
  }
  return order;
}

absl::Status CheckNoCycle(const Listing& listing, const std::string& name) {
  std::map<std::string, std::string> callers;
  for (std::deque<std::string> next = {name};
       !next.empty() && !callers.contains(name); next.pop_front()) {
    for (const std::string& member : MembersOf(listing, next.front())) {
      if (callers.emplace(member, next.front()).second) next.push_back(member);
    }
  }
  if (!callers.contains(name)) return absl::OkStatus();
  std::string way = Quote(name);
  for (std::string at = callers[name]; at != name; at = callers[at])
    way = absl::StrCat(Quote(at), ", which calls ", way);
  return Invalid("ensembles form a cycle: ", Quote(name), " calls ", way);
}

absl::StatusOr<std::vector<ModelHandle>> FindMembers(
    const Repository& repository, const std::string& name,
    absl::Span<const DeclaredStep> steps) {
  std::vector<ModelHandle> members;
  for (const DeclaredStep& step : steps) {
    const absl::StatusOr<ModelHandle> member =
        repository.Find(step.model, step.version);
    if (member.ok()) {
      if (Calls(**member, name))
        return Invalid("ensembles form a cycle: ", Quote(step.model),
                       ", as it was loaded, calls ", Quote(name));
      members.push_back(*member);
      continue;
    }
    // The list of all models would make each change to it news.
    return Invalid("step ", members.size(), " needs the model ",
                   Quote(step.model), ": ",
                   repository.Lists(step.model) ? member.status().message()
                                                : "there is none of that name");
  }
  return members;
}

}  // namespace inlay
