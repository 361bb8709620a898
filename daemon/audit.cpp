#include "daemon/audit.h"

#include "scheduler/base/gzip.h"
#include "scheduler/render/capture.h"
#include "storage/audits.h"

namespace prerenderd {

Task<bool> audit_some(Node& node) {
  std::vector<storage::Unaudited> pages = co_await node.database.run(storage::read_unaudited);
  std::vector<Body*> objects;
  for (storage::Unaudited& page : pages) {
    if (page.body.object) objects.push_back(&page.body);
  }
  if (pages.empty() || !co_await node.bodies.read_all(objects)) co_return false;
  const auto settings = node.settings;
  co_await node.cpu.run([&] {
    for (storage::Unaudited& page : pages) {
      if (!page.etag || (page.body.object && page.body.gzip.empty())) continue;
      const std::string html = gunzip(page.body.gzip, kMaxSnapshotBytes).value_or("");
      page.audit = audit(settings->site, {page.url, page.status, page.headers, html, page.shell_title});
    }
  });
  co_await node.database.run([&](storage::Connection& db) { storage::save_audits(db, pages); });
  co_return true;
}

}  // namespace prerenderd
