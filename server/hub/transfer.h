// The two requests that the hub is sent, through libcurl.
#ifndef SERVER_HUB_TRANSFER_H_
#define SERVER_HUB_TRANSFER_H_

#include <cstdint>
#include <filesystem>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/base/http_client.h"
#include "server/hub/settings.h"

namespace inlay::hub {

// Both follow redirects, and send the token only to the endpoint's own host.
// They fail with NOT_FOUND for 404, PERMISSION_DENIED for 401 and 403, and
// UNAVAILABLE if the hub cannot be reached or is in trouble.
class Transfers {
 public:
  // `settings` must outlive this.
  explicit Transfers(const Settings& settings) : settings_(settings) {}

  struct Metadata {
    std::string commit;
    std::string etag;  // Without its quotes.
  };
  absl::StatusOr<Metadata> Describe(const std::string& url);

  // Appends to what `file` has of it already.
  using OnProgress = absl::FunctionRef<void(int64_t bytes, int64_t total)>;
  absl::Status Download(const std::string& url,
                        const std::filesystem::path& file,
                        OnProgress on_progress);

  // For one segment of a URL's path.
  std::string Escape(const std::string& text) const;

 private:
  void Prepare(const std::string& url);
  absl::Status StatusOf(CURLcode result) const;
  // From the first reply of the last request that has it, or the last reply.
  std::string Header(const char* name, bool last = false) const;

  const Settings& settings_;
  HttpClient client_;
};

}  // namespace inlay::hub

#endif  // SERVER_HUB_TRANSFER_H_
