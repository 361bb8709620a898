#include <fmt/format.h>

#include "cmd/blocking.h"
#include "cmd/doctor/checks.h"
#include "daemon/bodies/s3.h"
#include "daemon/node/node.h"
#include "storage/bodies.h"

namespace prerenderd {
namespace {

using enum Finding::Result;

std::optional<Finding> try_object(const config::Settings& settings, const ObjectStore& store) {
  const std::string content = fmt::format("prerenderd doctor {}", wall_now().time_since_epoch().count());
  const Object object{store, s3::digest_of(content)};
  const auto call = [&](std::string_view method) {
    return fetch_now(
        s3::request(settings, method, object, 10s, method == "PUT" ? content : std::string_view()));
  };
  for (const std::string_view method : {"PUT", "GET", "DELETE"}) {
    const http::Fetched answer = call(method);
    auto failure = s3::failure_of(answer);
    if (!failure && method == "GET" && answer.body != content)
      failure = "it gave other bytes than were written";
    if (!failure) continue;
    return Finding{failed, fmt::format("{} at {}/{}: {}", method, store.endpoint, store.location, *failure),
                   answer.status == 404 ? "Create the bucket, or correct snapshots.store."
                   : answer.status == 403
                       ? "Check the keys and the clock, and let the keys get, put and delete objects."
                       : "Check snapshots.endpoint and snapshots.region."};
  }
  if (s3::is_lost(call("GET"))) return std::nullopt;
  return Finding{warning,
                 "it does not say when an object is missing, so a lost body would look like an outage",
                 "Let the keys list the bucket (s3:ListBucket)."};
}

// The database has its own check, so one that cannot be asked says nothing here.
std::int64_t bodies_elsewhere(const config::Settings& settings) try {
  if (settings.database.url.empty()) return 0;
  storage::Connection db(settings.database.url.reveal());
  return storage::count_misplaced(db, settings.object_store());
} catch (const storage::Error&) {
  return 0;
}

}  // namespace

Finding check_store(const config::Settings& settings) {
  const auto store = settings.object_store();
  if (auto trouble = store ? try_object(settings, *store) : std::nullopt) return *trouble;
  const std::string place = store ? "s3://" + store->location : "PostgreSQL";
  if (const std::int64_t elsewhere = bodies_elsewhere(settings); elsewhere > 0) {
    return {warning, fmt::format("{} bodies have yet to move to {}", elsewhere, place),
            "Keep their former store and its keys until then. A node with the ingest role moves them."};
  }
  return {ok, store ? place + " takes, gives and deletes objects" : "new bodies are kept in PostgreSQL"};
}

}  // namespace prerenderd
