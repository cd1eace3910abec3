// The protocol's paths, and what answers each.
#ifndef SERVER_HTTP_ROUTES_H_
#define SERVER_HTTP_ROUTES_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/strings/string_view.h"
#include "server/http/message.h"
#include "server/service.h"

namespace inlay {

// One request's route. An unknown path has one too, which answers 404.
class Route {
 public:
  // How long Handle may keep its thread.
  enum class Work : uint8_t { kBrief, kLong, kLoadsModels };

  Route(Service& service, absl::string_view method, absl::string_view target);

  // The refusal, if there is one, of a request with a body of this many bytes.
  // It may be asked before the body is read.
  std::optional<HttpReply> Screen(const HttpRequest& request,
                                  int64_t bytes) const;

  Work WorkFor(const HttpRequest& request) const;

  // `this` need not outlive the call of `respond`.
  void Handle(HttpRequest request, Respond respond) const;

  // What the path names.
  struct Names {
    std::string model;
    std::string version;
  };
  struct Entry;

 private:
  std::optional<HttpReply> Decompress(HttpRequest& request) const;
  int64_t body_limit() const;

  Service& service_;
  const Entry* entry_ = nullptr;
  Names names_;
  bool wrong_method_ = false;
  std::string path_;
};

}  // namespace inlay

#endif  // SERVER_HTTP_ROUTES_H_
