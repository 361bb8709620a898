#include "daemon/serve/snapshot.h"

#include <fmt/format.h>

#include "scheduler/base/gzip.h"
#include "scheduler/markdown/markdown.h"
#include "scheduler/serve/negotiation.h"

namespace prerenderd::serve {
namespace {

constexpr std::string_view kGzipLine = "Content-Encoding: gzip\r\n";
// Common CDNs ignore Vary, and would give people a crawler's page, which has no scripts.
constexpr std::string_view kCacheLine = "Cache-Control: private, no-cache\r\n";
constexpr std::string_view kHitLine = "X-Prerenderd-Cache: hit\r\n";

// It is weak because both encodings share it.
std::string etag_of(std::int64_t tag, Form form) {
  return fmt::format("W/\"{:016x}{}\"", static_cast<std::uint64_t>(tag), form == Form::markdown ? "-md" : "");
}

}  // namespace

Snapshot::Snapshot(storage::StoredSnapshot stored) : stored_(std::move(stored)), html_(describe(Form::gzip)) {
  if (stored_.body.gzip.empty() || stored_.html_bytes == 0) html_.plain.emplace();
}

std::shared_ptr<const Snapshot> Snapshot::of(storage::StoredSnapshot stored,
                                             std::shared_ptr<const Snapshot> held) {
  if (held && held->tag() == stored.etag) {
    if (held->changed_at() == stored.changed_at) return held;
    stored.body = held->stored_.body;  // the page changed, and changed back
  }
  return std::make_shared<const Snapshot>(std::move(stored));
}

// Vary names User-Agent even with one device, because people get another page at the same URL.
Snapshot::Text Snapshot::describe(Form form, std::string_view more_lines) const {
  Text text{etag_of(tag(), form)};
  const bool dated = stored_.status == 200 && changed_at() != WallTime{};
  text.head = fmt::format(
      "{}Content-Type: text/{}; charset=utf-8\r\nETag: {}\r\n{}"
      "Vary: Accept, Accept-Encoding, User-Agent\r\n{}{}{}{}",
      kGzipLine, form == Form::markdown ? "markdown" : "html", text.etag,
      dated ? fmt::format("Last-Modified: {}\r\n", http_date(changed_at())) : "", more_lines, stored_.headers,
      kCacheLine, kHitLine);
  return text;
}

std::size_t Snapshot::bytes() const {
  std::size_t sum = sizeof(*this) + stored_.headers.capacity() + stored_.body.gzip.capacity();
  for (const Text* text : {&html_, &markdown_})
    sum += text->head.capacity() + (text->plain ? text->plain->capacity() : 0);
  return sum;
}

bool Snapshot::not_modified(const http::Request& request, Form form) const {
  if (stored_.status != 200) return false;
  if (const std::string_view tags = request.header("if-none-match"); !tags.empty())
    return matches_etag(tags, (form == Form::markdown ? markdown_ : html_).etag);
  const std::string_view date = request.header("if-modified-since");
  if (date.empty() || changed_at() == WallTime{}) return false;
  const std::optional<WallTime> since = read_http_date(date);
  return since && std::chrono::floor<std::chrono::seconds>(changed_at()) <= *since;
}

bool Snapshot::ready_for(const http::Request& request, Form form) const {
  if (form == Form::markdown) return markdown_.plain.has_value();
  return form == Form::gzip || html_.plain || not_modified(request, form);
}

std::shared_ptr<const Snapshot> Snapshot::with(Form form, std::string_view url) const {
  std::optional<std::string> text = html_.plain ? html_.plain : gunzip(stored_.body.gzip, stored_.html_bytes);
  if (!text) throw std::runtime_error("a stored snapshot is not valid gzip");
  auto copy = std::make_shared<Snapshot>(*this);
  if (form == Form::markdown) {
    if (!text->empty()) text = to_markdown(*text, url);
    copy->markdown_ = describe(form, fmt::format("X-Markdown-Tokens: {}\r\n", estimate_tokens(*text)));
  }
  text->shrink_to_fit();
  (form == Form::markdown ? copy->markdown_ : copy->html_).plain = std::move(text);
  return copy;
}

http::Response Snapshot::answer(std::shared_ptr<const Snapshot> self, const http::Request& request, Form form,
                                Result result, bool fallback) {
  const Text& text = form == Form::markdown ? self->markdown_ : self->html_;
  http::Response response{self->not_modified(request, form) ? 304 : self->stored_.status};
  const bool empty = response.status == 304 || response.status == 204 || (text.plain && text.plain->empty());
  const bool gzip = !empty && form == Form::gzip;
  response.shared.head = text.head;
  if (!gzip) response.shared.head.remove_prefix(kGzipLine.size());
  if (!empty) response.shared.body = gzip ? self->stored_.body.gzip : text.plain.value();
  if (result != Result::hit || fallback) {
    response.shared.head.remove_suffix(kHitLine.size() + (fallback ? kCacheLine.size() : 0));
    response.headers.emplace_back("x-prerenderd-cache", kResultNames.at(static_cast<std::size_t>(result)));
    if (fallback) response.headers.emplace_back("cache-control", "no-store");
  }
  response.shared.owner = std::move(self);
  return response;
}

Task<std::shared_ptr<const Snapshot>> FormMaker::add_to(std::shared_ptr<const Snapshot> snapshot,
                                                        std::string url) {
  co_return co_await thread_.run([&] {
    std::shared_ptr<const Snapshot> made = last_given_.lock() == snapshot ? last_made_.lock() : nullptr;
    if (!made) made = snapshot->with(form_, url);
    last_given_ = snapshot;
    last_made_ = made;
    return made;
  });
}

}  // namespace prerenderd::serve
