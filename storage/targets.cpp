#include "storage/targets.h"

#include <algorithm>

#include "storage/claims.h"
#include "storage/events.h"
#include "storage/incidents.h"
#include "storage/postgres/columns.h"
#include "storage/sources.h"

namespace prerenderd::storage {
namespace {

using Text = std::optional<std::string>;

Columns<Target>::Column in_seconds(std::string_view name, Duration Target::* member) {
  return {name, [member](const Target& target) { return std::int64_t{target.*member / 1s}; },
          [member](Target& target, std::int64_t seconds) { target.*member = std::chrono::seconds(seconds); }};
}

// What a result reads and leaves as it is.
const Columns<Target> kGiven{{"id", &Target::id},
                             {"site", &Target::site},
                             {"listed", &Target::listed},
                             {"dropped", &Target::dropped},
                             {"demand_now(demand, asked_at)", &Target::demand},
                             {"lease", &Target::lease},
                             {"leased_at", &Target::leased_at},
                             {"lease_expires_at", &Target::lease_expires_at},
                             {"lease_generation", &Target::lease_generation},
                             {"probed_before", &Target::probed_before}};

const Columns<Target> kDecided{{"due_at", &Target::due_at},
                               {"priority", &Target::priority},
                               {"requeue", &Target::requeue},
                               in_seconds("interval_s", &Target::interval),
                               in_seconds("routine_s", &Target::routine),
                               {"verified", &Target::verified},
                               {"attempts", &Target::attempts},
                               {"generation", &Target::generation},
                               {"rendered_generation", &Target::rendered_generation},
                               {"withheld_generation", &Target::withheld_generation},
                               {"detected_at", &Target::detected_at},
                               {"backlog_at", &Target::backlog_at},
                               {"backlog_rank", &Target::backlog_rank},
                               {"rendered_from", &Target::rendered_from},
                               {"rendered_at", &Target::rendered_at},
                               {"gone_since", &Target::gone_since},
                               {"not_html", &Target::not_html},
                               {"failed_at", &Target::failed_at},
                               {"failure", &Target::failure}};

const Columns<Baseline> kBaseline{
    {"source_id", &Baseline::source},
    {"version", &Baseline::version},
    {"rule_hash", &Baseline::rule_hash},
    {"tied", &Baseline::tied},
    {"fullness", &Baseline::fullness},
    {"steady", &Baseline::steady},
    {"moving", [](const Baseline& one) { return one.moving.empty() ? Text() : Text(encode(one.moving)); },
     [](Baseline& one, const Text& text) { one.moving = text ? decode_fields(*text) : Fields{}; }}};

Sources lock_sources_of(Connection& connection, SiteId site, std::span<const Result* const> results) {
  std::vector<const SourceIdentity*> identities;
  for (const Result* result : results) {
    for (const FailedRequest& failed : result->inputs.failed) {
      if (failed.source) identities.push_back(&*failed.source);
    }
    for (const Input& input : result->inputs.sources) identities.push_back(&input.source);
  }
  create_sources(connection, site, identities);
  std::vector<SourceId> ids;
  ids.reserve(identities.size());
  for (const SourceIdentity* identity : identities) ids.push_back(identity->id);
  return lock_sources(connection, ids);
}

Pages lock_pages(Connection& connection, std::span<const Result* const> results) {
  static const std::string kLock =
      fmt::format("SELECT {}, {} FROM targets WHERE id = ANY($1::bigint[]) ORDER BY id FOR NO KEY UPDATE",
                  kGiven.select(), kDecided.select());
  static const std::string kBaselines = fmt::format(
      "SELECT target_id, {} FROM baselines WHERE target_id = ANY($1::bigint[])", kBaseline.select());
  Pages pages;
  for (const Row& row : connection.query(
           kLock, {Param::array(results, [](const Result* one) { return one->lease.target; })})) {
    Target& target = pages[row.as<TargetId>(0)].target;
    kGiven.read(target, row, 0);
    kDecided.read(target, row, kGiven.size());
  }
  const Param ids = Param::array(pages, [](const auto& pair) { return pair.first; });
  for (const Row& row : connection.query(kBaselines, {ids}))
    kBaseline.read(pages.at(row.as<TargetId>(0)).baselines.emplace_back(), row, 1);
  load_snapshots(connection, ids, pages);
  load_suspicions(connection, ids, pages);
  return pages;
}

void save_targets(Connection& connection, std::span<const PageWrite> writes) {
  std::vector<Param> params{
      Param::array(writes, [](const PageWrite& write) { return write.after->target.id; })};
  const std::string arrays =
      kDecided.bind(params, writes, [](const PageWrite& write) -> auto& { return write.after->target; });
  connection.query_with(fmt::format(R"(
    UPDATE targets t SET lease = NULL, lease_expires_at = NULL, {} FROM unnest($1::bigint[], {}) AS n(id, {})
    WHERE t.id = n.id AND t.id = ANY($1::bigint[]))",
                                    kDecided.assign_from("n"), arrays, kDecided.names()),
                        params);
}

void save_baselines(Connection& connection, std::span<const PageWrite> writes) {
  using Link = std::pair<TargetId, const Baseline*>;
  std::vector<Link> kept;
  std::vector<Link> dropped;
  for (const auto& [before, after, result] : writes) {
    for (const Baseline& one : after->baselines) {
      if (std::ranges::find(before->baselines, one) == before->baselines.end())
        kept.emplace_back(after->target.id, &one);
    }
    for (const Baseline& one : before->baselines) {
      if (std::ranges::find(after->baselines, one.source, &Baseline::source) == after->baselines.end())
        dropped.emplace_back(after->target.id, &one);
    }
  }
  if (!dropped.empty()) {
    connection.query(R"(
      DELETE FROM baselines WHERE (target_id, source_id) IN (SELECT * FROM unnest($1::bigint[], $2::bigint[])))",
                     {Param::array(dropped, &Link::first),
                      Param::array(dropped, [](const Link& link) { return link.second->source; })});
  }
  if (kept.empty()) return;
  std::vector<Param> params{Param::array(kept, &Link::first)};
  const std::string arrays =
      kBaseline.bind(params, kept, [](const Link& link) -> auto& { return *link.second; });
  connection.query_with(fmt::format(R"(
    INSERT INTO baselines (target_id, {}) SELECT * FROM unnest($1::bigint[], {})
    ON CONFLICT (source_id, target_id) DO UPDATE SET {})",
                                    kBaseline.names(), arrays, kBaseline.assign_from("excluded")),
                        params);
}

void distrust(Connection& connection, const std::string& route) {
  connection.query(R"(
    INSERT INTO distrusted_routes AS d (route, name, apply_from) VALUES ($1, $2, $3)
    ON CONFLICT (route) DO UPDATE SET missed = d.missed + 1, missed_at = now())",
                   {stable_hash(route), route, INT64_MIN});
}

// One transaction. Later results see what earlier ones did to shared sources and to incidents.
class Batch {
 public:
  Batch(Connection& connection, SiteId site, std::span<const Result* const> results,
        const ResultPolicy& policy)
      : connection_(connection),
        site_(site),
        policy_(policy),
        locked_(lock_sources_of(connection, site, results)),
        sources_(locked_),
        pages_(lock_pages(connection, results)),
        site_rows_(load_site_rows(connection)),
        now_(database_now(connection)) {
    for (const Result* result : results) stored_.verdicts.push_back(judge(*result));
  }

  StoredResults write() && {
    if (writes_.empty()) return std::move(stored_);
    save_sources(connection_, locked_, sources_);
    save_snapshots(connection_, writes_);
    save_targets(connection_, writes_);
    save_baselines(connection_, writes_);
    save_suspicions(connection_, writes_);
    for (const Incident& incident : stored_.began) begin_incident(connection_, incident);
    for (const Incident& incident : stored_.ended) end_incident(connection_, incident.id);
    summon(connection_, summoned_);
    write_events(connection_, events_);
    std::vector<SourceId> fanning_out;
    for (const auto& [id, source] : sources_.rows) {
      if (needs_fan_out(locked_.rows.at(id), source)) fanning_out.push_back(id);
    }
    stored_.fan_out = fan_out(connection_, fanning_out, {}, policy_.verified_interval);
    return std::move(stored_);
  }

 private:
  std::vector<Witness> witnesses_to(TargetId target, RouteId route) {
    const auto [place, first] = witnesses_.try_emplace(route);
    if (first) place->second = load_witnesses(connection_, site_, route);
    std::vector<Witness> others = place->second;
    std::erase_if(others, [&](const Witness& witness) { return witness.id == target; });
    others.resize(std::min(others.size(), kWitnesses));
    for (Witness& witness : others) {
      const auto decided = decided_.find(witness.id);
      if (decided == decided_.end()) continue;
      const PageRows& page = decided->second;
      witness = {witness.id, page.target.rendered_from.value_or(WallTime{}), page.target.failed_at,
                 page.suspicion};
    }
    return others;
  }

  Verdict judge(const Result& result) {
    const TargetId id = result.lease.target;
    const auto page = pages_.find(id);
    if (page == pages_.end() || decided_.contains(id)) return {};
    const RouteId route{stable_hash(result.route)};
    const Evidence evidence{site_rows_.incidents, site_rows_.acceptances,
                            [&] { return witnesses_to(id, route); }};
    Decision decision =
        on_result(page->second, result,
                  {sources_, evidence, site_rows_.distrusted_routes.contains(route), policy_, now_});
    if (!decision.verdict.outcome) return {};

    const PageRows& after = decided_[id] = std::move(decision.page);
    writes_.push_back({&page->second, &after, &result});
    for (auto& [source, row] : decision.sources.rows) sources_.rows[source] = std::move(row);
    for (auto& [shape, prior] : decision.sources.priors) sources_.priors[shape] = std::move(prior);
    summoned_.insert(summoned_.end(), decision.summoned.begin(), decision.summoned.end());
    std::ranges::move(decision.events, std::back_inserter(events_));
    for (Incident& ended : decision.ended) {
      std::erase_if(site_rows_.incidents, [&](const Incident& open) { return open.id == ended.id; });
      stored_.ended.push_back(std::move(ended));
    }
    if (decision.began) stored_.began.push_back(site_rows_.incidents.emplace_back(*decision.began));
    if (decision.accepted)
      save_acceptance(connection_, site_rows_.acceptances.emplace_back(*decision.accepted));
    if (decision.verdict.missed_change) distrust(connection_, result.route);
    if (decision.verdict.pause) pause_claims(connection_, site_, *decision.verdict.pause);
    stored_.targets.push_back(id);
    stored_.due_soon = stored_.due_soon || after.target.due_at <= now_ + 1min;
    stored_.backlog_grew = stored_.backlog_grew || after.target.backlog_rank || !decision.ended.empty();
    return std::move(decision.verdict);
  }

  Connection& connection_;
  SiteId site_;
  const ResultPolicy& policy_;
  const Sources locked_;
  Sources sources_;
  const Pages pages_;
  SiteRows site_rows_;
  WallTime now_;

  std::map<RouteId, std::vector<Witness>> witnesses_;
  Pages decided_;
  std::vector<PageWrite> writes_;
  std::vector<TargetId> summoned_;
  std::vector<Event> events_;
  StoredResults stored_;
};

}  // namespace

StoredResults store_results(Connection& connection, SiteId site, std::span<const Result* const> results,
                            const ResultPolicy& policy) {
  // A kept plan expects about ten items in each array.
  const Connection::KeepPlans keep(connection, results.size() <= 10);
  StoredResults stored;
  connection.transaction([&] { stored = Batch(connection, site, results, policy).write(); });
  return stored;
}

}  // namespace prerenderd::storage
