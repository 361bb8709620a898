#include "scheduler/target/snapshot.h"

#include <fmt/format.h>

#include <algorithm>

#include "scheduler/base/ascii.h"
#include "scheduler/base/gzip.h"
#include "scheduler/base/headers.h"
#include "scheduler/base/html.h"
#include "scheduler/base/ids.h"
#include "scheduler/base/pattern.h"
#include "scheduler/render/status.h"
#include "scheduler/source/learned_source.h"

namespace prerenderd {
namespace {

// Below this a page has too little text for a ratio to mean anything.
constexpr int kTextWorthGuarding = 200;

// Scripts make up ids and classes anew in every render, and no crawler reads them.
std::int64_t hash_of_content(std::string_view html) {
  static const Pattern kUnread("^(inline styles|@(id|class|for|name|style|aria-.*|data-.*))$");
  Fields fields = document_fields(html);
  std::erase_if(fields, [](const auto& field) { return kUnread.matches(field.first); });
  return fingerprint(fields);
}

std::optional<RenderFailure> unfit(const Capture& capture, const Headers& headers) {
  using enum RenderFailure::Kind;
  const int status = capture.status;
  if (is_turned_away(status))
    return RenderFailure{origin_down, fmt::format("the origin answered {}", status)};
  const bool redirect = is_redirect(status);
  if (redirect && header_value(headers, "location").empty()) {
    return RenderFailure{rejected, fmt::format("status {} has no location", status)};
  }
  if (!redirect && status != 200 && status != 203 && status != 404 && status != 410 && status != 451) {
    return RenderFailure{rejected, fmt::format("status {} is not one to store", status)};
  }
  if (status < 300 && ascii::trim(capture.html).empty()) return RenderFailure{rejected, "the page is empty"};
  if (capture.html.size() > kMaxSnapshotBytes)
    return RenderFailure{rejected, "the page is larger than 16 MiB"};
  return std::nullopt;
}

}  // namespace

std::variant<std::vector<Snapshot>, RenderFailure> make_snapshots(const Render& render,
                                                                  std::span<const Device> devices) {
  if (render.failure) return *render.failure;
  std::vector<Snapshot> snapshots;
  for (const Device device : devices) {
    const auto capture = std::ranges::find(render.captures, device, &Capture::device);
    if (capture == render.captures.end()) {
      return RenderFailure{RenderFailure::Kind::failed, fmt::format("no snapshot for {}", name_of(device))};
    }
    const Headers headers = safe_headers(capture->headers);
    if (auto failure = unfit(*capture, headers)) return *failure;

    Snapshot& snapshot = snapshots.emplace_back();
    for (const auto& [name, value] : headers) snapshot.headers += fmt::format("{}: {}\r\n", name, value);
    snapshot.html_bytes = capture->html.size();
    if (!capture->html.empty()) snapshot.body = gzip(capture->html);
    const std::string text = visible_text(capture->html);
    snapshot.facts = {
        .device = device,
        .status = capture->status,
        .etag = stable_hash(
            fmt::format("{} {} {}", capture->status, stable_hash(capture->html), snapshot.headers)),
        .text_hash = stable_hash(text) ^ capture->status,
        .text_bytes = static_cast<int>(text.size()),
        .content_hash = hash_of_content(capture->html) ^ stable_hash(snapshot.headers) ^ capture->status};
  }
  return snapshots;
}

bool shrank_unconfirmed(const SnapshotFacts& stored, const SnapshotFacts& fresh) {
  if (stored.status >= 300 || fresh.status >= 300 || stored.text_bytes < kTextWorthGuarding) return false;
  if (fresh.text_bytes * 4 >= stored.text_bytes) return false;
  return !stored.shrunk_to ||
         std::abs(*stored.shrunk_to - fresh.text_bytes) > std::max(20, *stored.shrunk_to / 4);
}

Duration retry_delay(int attempts, RenderFailure::Kind kind, Duration routine_interval) {
  const Duration ceiling = kind == RenderFailure::Kind::origin_down ? Duration(15min) : Duration(6h);
  return std::min({Duration(5s) * (1 << std::clamp(attempts - 1, 0, 16)), ceiling, routine_interval});
}

}  // namespace prerenderd
