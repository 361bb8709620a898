#include "support/fetch.h"

#include <curl/curl.h>
#include <fmt/format.h>

#include <memory>

#include "scheduler/base/ascii.h"
#include "scheduler/base/headers.h"

namespace prerenderd::test {
namespace {

std::size_t take_body(char* data, std::size_t /*one*/, std::size_t size, void* fetched) {
  static_cast<Fetched*>(fetched)->body.append(data, size);
  return size;
}

std::size_t take_header(char* data, std::size_t /*one*/, std::size_t size, void* fetched) {
  const std::string_view line(data, size);
  if (const auto colon = line.find(':'); colon != std::string_view::npos) {
    static_cast<Fetched*>(fetched)->headers.emplace_back(lower_case(line.substr(0, colon)),
                                                         ascii::trim(line.substr(colon + 1)));
  }
  return size;
}

}  // namespace

Fetched fetch(const std::string& method, const std::string& url, const http::Headers& headers,
              const std::string& body) {
  thread_local const std::unique_ptr<CURL, void (*)(CURL*)> handle(curl_easy_init(), curl_easy_cleanup);
  CURL* curl = handle.get();
  curl_easy_reset(curl);
  curl_slist* lines = curl_slist_append(nullptr, "Expect:");
  for (const auto& [name, value] : headers)
    lines = curl_slist_append(lines, fmt::format("{}: {}", name, value).c_str());

  Fetched fetched;
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L);
  curl_easy_setopt(curl, CURLOPT_PROXY, "");
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_TIMEOUT, 90L);
  curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, method.c_str());
  curl_easy_setopt(curl, CURLOPT_NOBODY, method == "HEAD" ? 1L : 0L);
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, lines);
  if (method == "POST") {
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body.data());
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE, static_cast<long>(body.size()));
  }
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_body);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &fetched);
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, take_header);
  curl_easy_setopt(curl, CURLOPT_HEADERDATA, &fetched);
  long status = 0;
  if (curl_easy_perform(curl) == CURLE_OK) curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  curl_slist_free_all(lines);
  fetched.status = static_cast<int>(status);
  return fetched;
}

}  // namespace prerenderd::test
