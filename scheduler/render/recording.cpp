#include "scheduler/render/recording.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "scheduler/base/headers.h"
#include "scheduler/render/directives.h"
#include "scheduler/render/traffic.h"

namespace prerenderd {
namespace {

constexpr std::size_t kMaxOtherOrigins = 8;
// Scripts load first, and must leave room for the data.
constexpr std::ptrdiff_t kMaxScripts = 8;
constexpr std::size_t kMaxNoted = 1024;
constexpr std::array kStreams{"event-stream", "ndjson", "jsonl",    "json-seq", "stream+json",
                              "multipart/",   "grpc",   "connect+", "video/",   "audio/"};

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
    return seen.document == request.document && seen.url == request.url && seen.method == request.method &&
           seen.request_body == request.request_body;
  });
  if (known != render.seen.end()) {
    // A probe asks as one device, so it cannot watch what another is given.
    const bool by_device =
        lower_case(header_value(request.response_headers, "vary")).find("user-agent") != std::string::npos;
    if (!render.captures.empty() && by_device && known->response_body != request.response_body)
      render.unwatched.insert(for_reason(request.url) + ", which differs by device");
    return;
  }
  if (render.seen.size() >= kMaxSourcesPerPage ||
      (request.script && std::ranges::count_if(render.seen, &SeenRequest::script) >= kMaxScripts) ||
      std::max(request.response_body.size(), request.request_body.size()) > kMaxSourceBytes) {
    render.unwatched.insert("more or larger requests than a page may have as sources");
  } else {
    render.seen.push_back(std::move(request));
  }
}

bool Unanswered::note(const SeenRequest& request) {
  const int status = request.status;
  const bool failed = status == 0 || (status >= 400 && status != 404 && status != 410);
  const auto key = std::hash<std::string>()(request.method + request.url + request.request_body);
  if (requests_.size() < kMaxNoted || requests_.contains(key)) {
    const auto [place, first] = requests_.try_emplace(key);
    if (!failed) place->second.reset();
    if (failed && first) place->second = request;
  }
  return failed;
}

void Unanswered::add_to(Render& render) const {
  for (const auto& [key, request] : requests_) {
    if (request && render.failed.size() < kMaxSourcesPerPage) render.failed.push_back(*request);
  }
}

void record_other_origin(Render& render, std::string_view origin, int status, std::string_view media_type) {
  const bool data =
      media_type.ends_with("json") || media_type.ends_with("xml") || media_type.starts_with("text/");
  auto& origins = render.other_data_origins;
  if (status == 200 && data && origins.size() < kMaxOtherOrigins &&
      std::ranges::find(origins, origin) == origins.end()) {
    origins.emplace_back(origin);
  }
}

}  // namespace prerenderd
