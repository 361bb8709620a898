#pragma once

#include <functional>
#include <string>

#include "http/client.h"
#include "scheduler/sitemap/reader.h"

namespace prerenderd {

// The answer at the end of a URL's redirects.
struct Download {
  std::string url;
  http::Fetched answer;

  bool has_document() const;
  // Why it has none.
  std::string failure() const;
  // Refers to this.
  sitemap::Body body() const;
};

// Asks for the bytes as they are sent: the reader inflates them, and tells a cut stream from a whole one.
http::Fetch sitemap_request(std::string url, std::chrono::milliseconds timeout);

// Calls `ask` with the normalised `url`, and again for each redirect. Some sites redirect to set a cookie, so
// `ask` is given the headers that return an origin's cookies to it.
Task<Download> follow_redirects(std::string url,
                                std::function<Task<http::Fetched>(std::string, http::Headers)> ask);

// An answer that stands for a request that was not sent.
http::Fetched not_sent(std::string why);

}  // namespace prerenderd
