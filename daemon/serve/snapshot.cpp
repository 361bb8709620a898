#include "daemon/serve/snapshot.h"

#include <fmt/format.h>

#include "scheduler/base/gzip.h"
#include "scheduler/serve/negotiation.h"

namespace prerenderd::serve {
namespace {

constexpr std::string_view kGzipLine = "Content-Encoding: gzip\r\n";
constexpr std::string_view kHitLine = "X-Prerenderd-Cache: hit\r\n";

}  // namespace

// The tag is weak because both encodings share it. Vary names User-Agent even with one device, because a
// shared cache in front of the site must not give a crawler's page to a person.
Snapshot::Snapshot(storage::StoredSnapshot stored)
    : tag_(stored.etag),
      status_(stored.status),
      html_bytes_(stored.html_bytes),
      etag_(fmt::format("W/\"{:016x}\"", static_cast<std::uint64_t>(tag_))),
      head_(fmt::format("{}Content-Type: text/html; charset=utf-8\r\nETag: {}\r\n"
                        "Vary: Accept-Encoding, User-Agent\r\n{}{}",
                        kGzipLine, etag_, stored.headers, kHitLine)),
      packed_(std::move(stored.body)) {
  if (packed_.empty() || html_bytes_ == 0) plain_.emplace();
}

std::size_t Snapshot::bytes() const {
  return sizeof(*this) + head_.capacity() + packed_.capacity() + (plain_ ? plain_->capacity() : 0);
}

bool Snapshot::not_modified(const http::Request& request) const {
  return status_ == 200 && matches_etag(request.header("if-none-match"), etag_);
}

bool Snapshot::ready_for(const http::Request& request) const {
  return plain_ || prefers_gzip(request.header("accept-encoding")) || not_modified(request);
}

std::shared_ptr<const Snapshot> Snapshot::inflated() const {
  auto copy = std::make_shared<Snapshot>(*this);
  copy->plain_ = gunzip(packed_, html_bytes_);
  if (!copy->plain_) throw std::runtime_error("a stored snapshot is not valid gzip");
  copy->plain_->shrink_to_fit();
  return copy;
}

http::Response Snapshot::answer(std::shared_ptr<const Snapshot> self, const http::Request& request,
                                Result result) {
  http::Response response{self->not_modified(request) ? 304 : self->status_};
  const bool empty =
      response.status == 304 || response.status == 204 || (self->plain_ && self->plain_->empty());
  const bool gzip = !empty && prefers_gzip(request.header("accept-encoding"));
  response.shared.head = self->head_;
  if (!gzip) response.shared.head.remove_prefix(kGzipLine.size());
  if (!empty) response.shared.body = gzip ? self->packed_ : self->plain_.value();
  if (result != Result::hit) {
    response.shared.head.remove_suffix(kHitLine.size());
    response.headers.emplace_back("x-prerenderd-cache", kResultNames.at(static_cast<std::size_t>(result)));
  }
  response.shared.owner = std::move(self);
  return response;
}

}  // namespace prerenderd::serve
