#include "daemon/serve/snapshot.h"
#include "scheduler/base/gzip.h"
#include "scheduler/serve/negotiation.h"
#include "support/catch.h"
#include "support/text.h"

namespace prerenderd::serve {
namespace {

const WallTime kChanged(1'700'000'000'500ms);

storage::StoredSnapshot stored(WallTime changed_at, int status = 200) {
  return {.etag = 1, .status = status, .html_bytes = 4, .body = {gzip("page")}, .changed_at = changed_at};
}

http::Response answer(const std::shared_ptr<const Snapshot>& snapshot,
                      const std::vector<http::Request::Field>& fields) {
  http::Request request;
  request.fields = fields;
  return Snapshot::answer(snapshot, request, Form::gzip, Result::hit, false);
}

TEST_CASE("If-Modified-Since is honoured, unless If-None-Match is there", "[serve]") {
  const auto page = Snapshot::of(stored(kChanged), nullptr);
  const std::string date = http_date(kChanged);
  CHECK(test::mentions(answer(page, {}).shared.head, "Last-Modified: " + date + "\r\n"));
  CHECK(answer(page, {{"if-modified-since", date}}).status == 304);
  CHECK(answer(page, {{"if-modified-since", http_date(kChanged + 1h)}}).status == 304);
  CHECK(answer(page, {{"if-modified-since", http_date(kChanged - 1s)}}).status == 200);
  CHECK(answer(page, {{"if-modified-since", "tomorrow"}}).status == 200);
  CHECK(answer(page, {{"if-modified-since", date}, {"if-none-match", R"("other")"}}).status == 200);
  CHECK(answer(Snapshot::of(stored(kChanged, 404), nullptr), {{"if-modified-since", date}}).status == 404);

  const http::Response undated = answer(Snapshot::of(stored({}), nullptr), {{"if-modified-since", date}});
  CHECK(undated.status == 200);
  CHECK_FALSE(test::mentions(undated.shared.head, "Last-Modified"));
}

TEST_CASE("a page that changed and changed back has the later date", "[serve]") {
  const auto held = Snapshot::of(stored(kChanged), nullptr);
  CHECK(Snapshot::of(stored(kChanged), held) == held);
  storage::StoredSnapshot again = stored(kChanged + 1min);
  again.body = {};
  const http::Response response =
      answer(Snapshot::of(again, held), {{"if-modified-since", http_date(kChanged)}});
  CHECK(gunzip(response.shared.body, 4) == "page");
}

}  // namespace
}  // namespace prerenderd::serve
