#include "scheduler/render/recording.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "scheduler/base/headers.h"
#include "scheduler/render/directives.h"
#include "scheduler/render/traffic.h"
#include "scheduler/source/replay.h"

namespace prerenderd {
namespace {

// Scripts load first, and must leave room for the data.
constexpr std::ptrdiff_t kMaxScripts = 8;
constexpr std::size_t kMaxNoted = 1024;
constexpr std::size_t kMaxHeldBytes = kMaxSourcesPerPage * kMaxSourceBytes;
constexpr std::size_t kMaxErrorBytes = 64UL << 10;
constexpr std::size_t kMaxPhrases = 32;
constexpr const char* kPastLimits = "more or larger requests than a page may have as sources";
constexpr std::array kStreams{"event-stream", "ndjson", "jsonl",    "json-seq", "stream+json",
                              "multipart/",   "grpc",   "connect+", "video/",   "audio/"};

std::size_t identity_of(const SeenRequest& request) {
  // These are added as a request is sent, so that one request may be seen with and without them.
  constexpr std::array kAdded{"accept", "accept-language", "content-type", "cookie", "origin", "referer"};
  const std::hash<std::string> hash;
  std::size_t sum = hash(request.method + ' ' + request.url + ' ' + request.request_body);
  for (const auto& [name, value] : request.request_headers) {
    if (std::ranges::find(kAdded, name) == kAdded.end() &&
        role_of_header(name, value) == HeaderRole::question)
      sum += hash(name) * 31 ^ hash(value);
  }
  return sum;
}

// That something is gone is an answer about the page. Any other error is not.
bool is_failure(int status) {
  return status == 0 || (status >= 400 && status != 404 && status != 410);
}

// Keeps the configured origins ahead of the others, which are thus the first to be dropped.
void insert_within_limit(Render& render, std::vector<SeenRequest>& list, SeenRequest request) {
  const auto place = request.other_origin ? list.end()
                     : request.document   ? std::ranges::find(list, false, &SeenRequest::document)
                                          : std::ranges::find(list, true, &SeenRequest::other_origin);
  list.insert(place, std::move(request));
  if (list.size() <= kMaxSourcesPerPage) return;
  list.pop_back();
  render.unwatched.insert(kPastLimits);
}

}  // namespace

bool is_recordable(const Headers& response) {
  const auto type = media_type(response);
  const auto declared = header_value(response, "content-length");
  std::size_t length = 0;
  std::from_chars(declared.data(), declared.data() + declared.size(), length);
  return length <= kMaxSourceBytes && std::ranges::none_of(kStreams, [&](const char* word) {
           return type.find(word) != std::string::npos;
         });
}

void record_seen(Render& render, SeenRequest request) {
  const auto known = std::ranges::find_if(render.seen, [&](const SeenRequest& seen) {
    return seen.document == request.document && seen.url == request.url &&
           identity_of(seen) == identity_of(request) && (!seen.document || seen.status == request.status);
  });
  if (known != render.seen.end()) {
    // A probe asks as one device, so it cannot watch what another is given.
    const bool by_device =
        lower_case(header_value(request.response_headers, "vary")).find("user-agent") != std::string::npos;
    if (!render.captures.empty() && by_device && known->response_body != request.response_body)
      render.unwatched.insert(for_reason(request.url) + ", which differs by device");
    return;
  }
  if ((request.script && std::ranges::count_if(render.seen, &SeenRequest::script) >= kMaxScripts) ||
      std::max(request.response_body.size(), request.request_body.size()) > kMaxSourceBytes) {
    render.unwatched.insert(kPastLimits);
    if (!request.document) return;
    request.response_body.clear();
  }
  insert_within_limit(render, render.seen, std::move(request));
}

Recording::Exchange* Recording::latest(const std::string& id) {
  const auto found = latest_.find(id);
  return found == latest_.end() ? nullptr : found->second;
}

bool Recording::append(const std::string& id, SeenRequest request, bool sent) {
  Budget& budget = budget_of(request);
  if (budget.requests >= kMaxNoted || request.request_body.size() > kMaxSourceBytes ||
      budget.bytes > kMaxHeldBytes) {
    miss(kPastLimits);
    return false;
  }
  ++budget.requests;
  budget.bytes += request.request_body.size();
  request.status = 0;
  latest_[id] = &exchanges_.emplace_back(Exchange{.id = id, .request = std::move(request), .sent = sent});
  return true;
}

void Recording::announce(const std::string& id, SeenRequest request) {
  if (latest(id) == nullptr && !answered_.contains(identity_of(request)))
    append(id, std::move(request), false);
}

bool Recording::send(const std::string& id, SeenRequest request) {
  if (const Exchange* earlier = latest(id); earlier != nullptr && !earlier->sent) {
    --budget_of(earlier->request).requests;
    exchanges_.remove_if([&](const Exchange& exchange) { return &exchange == earlier; });
  }
  latest_.erase(id);
  return !answered_.contains(identity_of(request)) && append(id, std::move(request), true);
}

void Recording::answer(const std::string& id, int status, Headers headers) {
  if (Exchange* exchange = latest(id)) {
    exchange->request.status = status;
    exchange->request.response_headers = std::move(headers);
  }
}

void Recording::complete(const std::string& id, std::string body) {
  Exchange* exchange = latest(id);
  if (exchange == nullptr || exchange->request.status == 0) return;
  SeenRequest& request = exchange->request;
  if (request.status >= 400) body = body.substr(0, kMaxErrorBytes);
  Budget& budget = budget_of(request);
  if (body.size() > kMaxSourceBytes || budget.bytes > kMaxHeldBytes) return;
  budget.bytes += body.size();
  request.response_body = std::move(body);
  exchange->whole = true;
  // A redirect is followed again, and where it leads may have no answer yet.
  if (!is_failure(request.status) && request.status / 100 != 3) answered_.insert(identity_of(request));
}

void Recording::fail(const std::string& id) {
  if (Exchange* exchange = latest(id)) {
    if (exchange->whole) answered_.erase(identity_of(exchange->request));
    exchange->request.response_body.clear();
    answer(id, 0, {});
  }
}

void Recording::ignore(const std::string& id) {
  if (ignored_.size() < 2 * kMaxNoted) ignored_.insert(id);
}

void Recording::miss(std::string phrase) {
  if (missed_.size() < kMaxPhrases) missed_.insert(std::move(phrase));
}

void Recording::add_to(Render& render) const {
  render.unwatched.insert(missed_.begin(), missed_.end());
  std::unordered_set<std::size_t> settled;
  for (const auto& [id, request, sent, whole] : exchanges_) {
    if (ignored_.contains(id) || is_failure(request.status)) continue;
    settled.insert(identity_of(request));
    if (whole) {
      record_seen(render, request);
    } else if (!answered_.contains(identity_of(request)) && render.unwatched.size() < kMaxPhrases) {
      render.unwatched.insert(for_reason(request.url) + ", which is a stream or too large");
    }
  }
  for (const auto& [id, request, sent, whole] : exchanges_) {
    if (!ignored_.contains(id) && settled.insert(identity_of(request)).second)
      insert_within_limit(render, render.failed, request);
  }
}

}  // namespace prerenderd
