#include "server/base/http_client.h"

#include "absl/strings/str_cat.h"
#include "server/base/version.h"

namespace inlay {

void HttpClient::Prepare(const std::string& url) {
  curl_easy_reset(handle());
  headers_.reset();
  Set(CURLOPT_URL, url.c_str());
  Set(CURLOPT_PROTOCOLS_STR, "http,https");
  Set(CURLOPT_ERRORBUFFER, error_.data());
  Set(CURLOPT_USERAGENT,
      absl::StrCat(kServerName, "/", ServerVersion()).c_str());
}

void HttpClient::AddHeader(const std::string& line) {
  headers_.reset(curl_slist_append(headers_.release(), line.c_str()));
  Set(CURLOPT_HTTPHEADER, headers_.get());
}

int HttpClient::http_status() const {
  long status = 0;  // NOLINT(google-runtime-int): libcurl's type.
  curl_easy_getinfo(handle(), CURLINFO_RESPONSE_CODE, &status);
  return static_cast<int>(status);
}

std::string HttpClient::Explain(CURLcode result) const {
  return error_[0] != '\0' ? error_.data() : curl_easy_strerror(result);
}

}  // namespace inlay
