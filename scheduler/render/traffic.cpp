#include "scheduler/render/traffic.h"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>
#include <utility>

namespace prerenderd {
namespace {

constexpr std::size_t kMaxTracked = 4096;
// Two components often ask for the same thing. A third time is a poll.
constexpr int kAsksBeforePoll = 2;

// PostgREST answers 406 when a single row was asked for and there is none.
bool is_gone(int status, bool json) {
  return status == 404 || status == 410 || (status == 406 && json);
}

}  // namespace

void Traffic::begin(const std::string& id, Request request, std::size_t identity) {
  if (pending_.size() >= kMaxTracked || ignored_.contains(id)) return;
  if (times_asked_.size() >= kMaxTracked) times_asked_.clear();
  request.repeated = ++times_asked_[identity] > kAsksBeforePoll;
  const auto endpoint = std::hash<std::string>()("endpoint " + for_reason(request.url));
  request.familiar = ++times_asked_[endpoint] > 2 * kAsksBeforePoll || request.repeated;
  note_activity(request, request.began);
  pending_.insert_or_assign(id, std::move(request));
}

void Traffic::answer(const std::string& id, int status, Instant now, bool json) {
  const auto found = pending_.find(id);
  if (found == pending_.end()) return;
  const Request& request = found->second;
  if (status >= 400) {
    note_failure(request, fmt::format("answered {}", status), status, json);
  } else if (request.kind == Kind::data && status != 204) {
    got_data_ = true;
  }
  // The browser reports no end for a body that the page does not read.
  if (status >= 400 || status == 204) end(id, now);
}

void Traffic::end(const std::string& id, Instant now) {
  const auto ended = pending_.extract(id);
  if (ended) note_activity(ended.mapped(), now);
}

void Traffic::fail(const std::string& id, std::string_view why, Instant now) {
  if (const auto found = pending_.find(id); found != pending_.end() && !withheld_.contains(id)) {
    note_failure(found->second, fmt::format("failed ({})", why), 0);
  }
  end(id, now);
}

void Traffic::ignore(const std::string& id) {
  pending_.erase(id);
  if (ignored_.size() < kMaxTracked) ignored_.insert(id);
}

void Traffic::withhold(const std::string& id) {
  if (withheld_.size() < kMaxTracked) withheld_.insert(id);
}

void Traffic::note_activity(const Request& request, Instant now) {
  if (request.kind == Kind::framed) return;
  if (!request.repeated) last_activity_ = now;
  if (!request.familiar) last_news_ = now;
}

void Traffic::note_failure(const Request& request, std::string_view why, int status, bool json) {
  if (request.kind != Kind::data && request.kind != Kind::script) return;
  Failure failure{.what = fmt::format("{} {}", for_reason(request.url), why),
                  .own = request.own,
                  .passing = status == 0 || status == 429 || status >= 500,
                  .gone = request.kind == Kind::data && is_gone(status, json)};
  if (failure.gone && gone_.empty()) gone_ = failure.what;
  if (outage_.empty() && (failure.passing || (request.own && request.kind == Kind::script)))
    outage_ = failure.what;
  const auto gravity = [](const Failure& one) { return std::tuple(one.own, one.passing, !one.gone); };
  if (!failure_ || gravity(*failure_) < gravity(failure)) failure_ = std::move(failure);
}

std::string for_reason(std::string_view url) {
  return std::string(url.substr(0, std::min<std::size_t>(url.find_first_of("?#"), 200)));
}

}  // namespace prerenderd
