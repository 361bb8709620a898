#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include "scheduler/base/time.h"

namespace prerenderd {

// The requests of one page that can still change what it shows.
class Traffic {
 public:
  enum class Kind {
    data,
    script,
    decoration,  // a style sheet, a picture, a font or anything blocked, whose failure does no harm
    framed,      // any request of a frame, which may be checking a session for the page
  };
  struct Request {
    Kind kind = Kind::data;
    std::string url;
    bool own = false;  // to a configured origin
    Instant began;
    bool repeated = false;  // a round of a poll
    bool familiar = false;  // the same but for its query or body, as a poll that defeats caches is
  };
  struct Failure {
    std::string what;
    bool own = false;
    bool passing = false;  // no answer, 429 or 5xx: it says nothing about the page
    bool gone = false;     // data that answered that there is no such thing
  };

  explicit Traffic(Instant now) : last_activity_(now), last_news_(now) {}

  // `identity` is the same for requests that ask the same thing, as the rounds of a poll do.
  void begin(const std::string& id, Request request, std::size_t identity);
  void answer(const std::string& id, int status, Instant now, bool json = false);
  void end(const std::string& id, Instant now);
  void fail(const std::string& id, std::string_view why, Instant now);
  // It is not waited for, whether it has begun or not.
  void ignore(const std::string& id);
  // Nor is any that is pending now.
  void ignore_pending() { pending_.clear(); }
  // The render itself makes it fail, which is no fault of the page. It is pending until the page has heard
  // so.
  void withhold(const std::string& id);

  const std::unordered_map<std::string, Request>& pending() const { return pending_; }
  Instant last_activity() const { return last_activity_; }
  // The same, without familiar requests.
  Instant last_news() const { return last_news_; }
  bool got_data() const { return got_data_; }
  // The gravest failure of a script or data request.
  const std::optional<Failure>& failure() const { return failure_; }
  // The first data request that answered that there is no such thing, or "".
  const std::string& gone() const { return gone_; }
  // The first failure that makes such an answer doubtful, or "".
  const std::string& outage() const { return outage_; }
  bool withheld_any() const { return !withheld_.empty(); }

 private:
  void note_activity(const Request& request, Instant now);
  void note_failure(const Request& request, std::string_view why, int status, bool json = false);

  std::unordered_map<std::string, Request> pending_;
  std::unordered_map<std::size_t, int> times_asked_;
  Instant last_activity_;
  Instant last_news_;
  bool got_data_ = false;
  std::optional<Failure> failure_;
  std::string gone_;
  std::string outage_;
  std::unordered_set<std::string> ignored_;
  std::unordered_set<std::string> withheld_;
};

// A URL as it may appear in a reason: without its query, which can hold a key, and short.
std::string for_reason(std::string_view url);

}  // namespace prerenderd
