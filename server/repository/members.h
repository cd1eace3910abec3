// Which models the ensembles of a listing need.
#ifndef SERVER_REPOSITORY_MEMBERS_H_
#define SERVER_REPOSITORY_MEMBERS_H_
#include <set>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/repository/model_files.h"
#include "server/repository/repository.h"

namespace inlay {

// The names that its steps give. Empty unless it is an ensemble.
std::set<std::string> MembersOf(const Listing& listing,
                                const std::string& name);

// `names`, and the listed members that they need, each after its own members.
std::vector<std::string> MembersFirst(const Listing& listing,
                                      const std::vector<std::string>& names);
std::vector<std::string> MembersFirst(
    absl::FunctionRef<std::set<std::string>(const std::string&)> members_of,
    const std::vector<std::string>& names);

// Fails, and names the way, if it is its own member at any depth.
absl::Status CheckNoCycle(const Listing& listing, const std::string& name);

// The served model for each step of the ensemble `name`.
absl::StatusOr<std::vector<ModelHandle>> FindMembers(
    const Repository& repository, const std::string& name,
    absl::Span<const DeclaredStep> steps);

}  // namespace inlay

#endif  // SERVER_REPOSITORY_MEMBERS_H_
