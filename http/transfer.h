#pragma once

#include <curl/curl.h>

#include <array>
#include <optional>

#include "http/client.h"
#include "scheduler/base/gzip.h"

namespace prerenderd::http {

// One fetch as a libcurl easy handle.
class Transfer {
 public:
  explicit Transfer(Fetch request);
  Transfer(const Transfer&) = delete;

  CURL* handle() const { return easy_.get(); }
  static Transfer& of(CURL* handle);

  // The first failure is the one reported.
  void fail(Fetched::Failure failure, std::string_view why);
  void finish(CURLcode code);

  Fetched result;
  Signal done;

 private:
  void add_header(std::string_view name, std::string_view value);
  bool on_header(std::string_view line);
  bool on_body(std::string_view bytes);
  bool may_reach(const char* address);
  curl_socket_t open_socket(const curl_sockaddr& address);

  Fetch request_;
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers_{nullptr, curl_slist_free_all};
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> route_{nullptr, curl_slist_free_all};
  std::array<char, CURL_ERROR_SIZE> error_{};
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> easy_{curl_easy_init(), curl_easy_cleanup};
  std::optional<Inflater> inflater_;
  std::size_t header_bytes_ = 0;
  bool in_body_ = false;
  bool refused_address_ = false;
};

}  // namespace prerenderd::http
