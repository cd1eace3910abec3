// The requests that the server itself makes, through libcurl.
#ifndef SERVER_BASE_HTTP_CLIENT_H_
#define SERVER_BASE_HTTP_CLIENT_H_

#include <curl/curl.h>

#include <array>
#include <memory>
#include <string>

namespace inlay {

// It keeps its connections open. One thread uses it at a time.
class HttpClient {
 public:
  HttpClient() = default;
  HttpClient(const HttpClient&) = delete;

  // Begins a request, with none of the last one's options.
  void Prepare(const std::string& url);

  template <typename Value>
  void Set(CURLoption option, Value value) {
    curl_easy_setopt(handle(), option, value);
  }
  // An empty path leaves the default.
  void SetFile(CURLoption option, const std::string& path) {
    if (!path.empty()) Set(option, path.c_str());
  }
  void AddHeader(const std::string& line);

  CURLcode Perform() { return curl_easy_perform(handle()); }

  // These two are of the last request.
  int http_status() const;
  std::string Explain(CURLcode result) const;

  CURL* handle() const { return handle_.get(); }

 private:
  std::array<char, CURL_ERROR_SIZE> error_{};
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_{
      nullptr, curl_slist_free_all};
  const std::unique_ptr<CURL, void (*)(CURL*)> handle_{curl_easy_init(),
                                                       curl_easy_cleanup};
};

}  // namespace inlay

#endif  // SERVER_BASE_HTTP_CLIENT_H_
