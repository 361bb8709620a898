#pragma once

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "storage/claims.h"
#include "storage/reports.h"
#include "storage/sources.h"
#include "storage/targets.h"
#include "support/postgres.h"

namespace prerenderd::test {

inline constexpr Duration kRoutine = 24h;
inline constexpr Duration kVerified = 7 * 24h;

// A database, and short ways to put it through the storage functions.
struct Store {
  static UrlKey key(int page) {
    const std::string url = fmt::format("https://shop.example/p/{}", page);
    return {url, TargetId{stable_hash(url)}};
  }
  static SourceIdentity source(int number, const std::optional<std::string>& shape = std::nullopt) {
    return {SourceId{number},
            shape ? SourceKind::learned : SourceKind::rule,
            {.url = fmt::format("https://shop.example/api/{}", number)},
            shape ? std::nullopt : std::optional<std::string>("product"),
            shape};
  }
  static Input saw(SourceIdentity source, Fields fields) {
    return {std::move(source), Reading{std::move(fields)}};
  }

  // `set` is a list of SQL assignments.
  void add(int page, const std::string& set = "due_at = now()") {
    db.query("INSERT INTO targets (id, url, due_at, listed) VALUES ($1, $2, now(), true)",
             {key(page).id, key(page).url});
    update(page, set);
  }
  void update(int page, const std::string& set) {
    db.query("UPDATE targets SET " + set + " WHERE id = $1", {key(page).id});
  }
  void bind(int page, int number) {
    storage::set_rule_sources(db, {}, {{storage::RuleSource{key(page).id, source(number)}}}, kVerified);
  }

  std::vector<Lease> claim(int limit = 100) {
    return storage::claim(db, {.limit = limit, .lease = 2min}).leases;
  }
  Lease lease(int page) {
    update(page, "due_at = now(), priority = " + std::to_string(priority::kAwaited));
    Lease taken = claim(1).at(0);
    update(page, "priority = 0");
    return taken;
  }

  static Result result(const Lease& lease, const std::string& html, std::vector<Input> sources = {},
                       int status = 200) {
    Result made{.lease = lease.token,
                .url = lease.url,
                .route = "/p/",
                .routine_interval = kRoutine,
                .inputs = {std::move(sources)}};
    auto snapshots = make_snapshots({.captures = {{.status = status, .html = html}}}, {{Device::desktop}});
    if (const auto* failure = std::get_if<RenderFailure>(&snapshots)) {
      made.failure = *failure;
    } else {
      made.snapshots = std::get<std::vector<Snapshot>>(snapshots);
    }
    return made;
  }
  Verdict store(const Result& made) {
    return storage::store_results(db, {}, {{&made}}, {kVerified, hold}).verdicts.at(0);
  }
  Verdict render(int page, const std::string& html, std::vector<Input> sources = {}, int status = 200) {
    return store(result(lease(page), html, std::move(sources), status));
  }

  storage::RecordedProbes record(int number, Probe probe, bool dry_run = false) {
    return storage::record_probes(db, {{SourceId{number}, std::move(probe)}}, dry_run, kVerified);
  }
  ProbeOutcome probe(int number, Fields fields, std::int64_t rule_hash = 0) {
    return record(number, {Probe::Result::read, {std::move(fields), rule_hash}}).outcomes.at(0);
  }

  nlohmann::json report(int page) { return storage::target_report(db, key(page)); }
  double due_in_seconds(int page) {
    return db.query("SELECT date_part('epoch', due_at - now()) FROM targets WHERE id = $1", {key(page).id})[0]
        .real(0);
  }

  Duration hold = 6h;
  Postgres postgres;
  storage::Connection& db = postgres.connection();
};

}  // namespace prerenderd::test
