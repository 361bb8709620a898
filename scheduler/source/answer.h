#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "scheduler/base/ids.h"
#include "scheduler/render/capture.h"

namespace prerenderd {

// What a probe sends, and what it gets back.

struct SourceRequest {
  std::string method = "GET";
  std::string url;
  std::string body;
  Headers headers;
};

// The keys, tokens and cookies that a page sent with a request. A render is anonymous, so any visitor gets
// them, but they rotate, and so are no part of what a source is. They are never shown.
struct Credentials {
  CredentialsId id{};  // of the origin and their names, so that new values replace old ones
  Headers headers;
  std::vector<std::string> parameters;  // each as "name=value"
};

// The request as the page sent it.
SourceRequest with_credentials(SourceRequest request, const Credentials& credentials);

struct Answer {
  int status = 200;
  std::string_view content_type;
  std::string_view body;
  std::string_view location;
  std::string_view total;  // of a list, which some APIs give in a header
  bool from_firewall = false;

  bool ok() const { return status >= 200 && status < 300 && !from_firewall; }
  // PostgREST answers 406 when the one row that was asked for does not exist.
  bool gone() const { return (status == 404 || status == 410 || status == 406) && !from_firewall; }
  bool denied() const { return (status == 401 || status == 403) && !from_firewall; }
  bool moved() const;
  // The value of an answer that says no more than its status.
  std::string status_text() const;
};

// Refers to its arguments.
Answer answer_of(int status, const Headers& headers, std::string_view body);
Answer answer_of(const SeenRequest& seen);

// Whether a firewall answered in the origin's place, with a challenge or a page that refuses the client.
bool is_from_firewall(int status, const Headers& headers);

}  // namespace prerenderd
