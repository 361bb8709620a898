#include "storage/incidents.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "storage/events.h"
#include "storage/postgres/columns.h"

namespace prerenderd::storage {
namespace {

using nlohmann::json;

template <class Struct>
typename Columns<Struct>::Column worsening_column() {
  const auto encode = [](const Struct& whole) {
    const auto& [kind, detail, look, reason] = whole.worsening;
    return json{{"kind", kind},        {"detail", detail},        {"reason", reason},
                {"title", look.title}, {"heading", look.heading}, {"words", encode_words(look)}}
        .dump(-1, ' ', false, json::error_handler_t::replace);
  };
  const auto decode = [](Struct& whole, const std::string& text) {
    const json one = json::parse(text);
    whole.worsening = {one.at("kind"),
                       one.at("detail"),
                       {one.at("title"), one.at("heading"), decode_words(one.at("words").get<std::string>())},
                       one.at("reason")};
  };
  return {"worsening", encode, decode};
}

const Columns<Suspicion> kSuspicion{worsening_column<Suspicion>(),    {"since", &Suspicion::since},
                                    {"until", &Suspicion::until},     {"asked_at", &Suspicion::asked_at},
                                    {"cleared", &Suspicion::cleared}, {"incident_id", &Suspicion::incident}};

const Columns<Incident> kIncident{worsening_column<Incident>(),
                                  {"id", &Incident::id},
                                  {"site", &Incident::site},
                                  {"since", &Incident::since}};

const Columns<Acceptance> kAcceptance{worsening_column<Acceptance>(),
                                      {"site", &Acceptance::site},
                                      {"prefix", &Acceptance::prefix},
                                      {"route", &Acceptance::route},
                                      {"accepted_at", &Acceptance::at}};

}  // namespace

void load_suspicions(Connection& connection, const Param& ids, Pages& pages) {
  static const std::string kLoad = fmt::format(
      "SELECT target_id, {} FROM suspicions WHERE target_id = ANY($1::bigint[])", kSuspicion.select());
  for (const Row& row : connection.query(kLoad, {ids}))
    kSuspicion.read(pages.at(row.as<TargetId>(0)).suspicion.emplace(), row, 1);
}

void save_suspicions(Connection& connection, std::span<const PageWrite> writes) {
  std::vector<const PageRows*> held;
  std::vector<TargetId> freed;
  for (const PageWrite& write : writes) {
    if (write.after->suspicion == write.before->suspicion) continue;
    if (write.after->suspicion) {
      held.push_back(write.after);
    } else {
      freed.push_back(write.after->target.id);
    }
  }
  if (!freed.empty())
    connection.query("DELETE FROM suspicions WHERE target_id = ANY($1::bigint[])", {Param::array(freed)});
  if (held.empty()) return;
  std::vector<Param> params{Param::array(held, [](const PageRows* page) { return page->target.id; })};
  const std::string arrays =
      kSuspicion.bind(params, held, [](const PageRows* page) -> auto& { return *page->suspicion; });
  connection.query_with(fmt::format(R"(
    INSERT INTO suspicions (target_id, {}) SELECT * FROM unnest($1::bigint[], {})
    ON CONFLICT (target_id) DO UPDATE SET {})",
                                    kSuspicion.names(), arrays, kSuspicion.assign_from("excluded")),
                        params);
}

SiteRows load_site_rows(Connection& connection) {
  SiteRows site;
  const Rows any = connection.query(R"(
    SELECT EXISTS (SELECT FROM incidents WHERE ended_at IS NULL), EXISTS (SELECT FROM acceptances),
           EXISTS (SELECT FROM distrusted_routes))");
  if (any[0].boolean(0)) {
    for (const Row& row : connection.query(fmt::format(
             "SELECT to_json(sentinels), {} FROM incidents WHERE ended_at IS NULL", kIncident.select()))) {
      Incident& incident = site.incidents.emplace_back();
      incident.sentinels = json::parse(row.view(0)).get<std::vector<TargetId>>();
      kIncident.read(incident, row, 1);
    }
  }
  if (any[0].boolean(1)) {
    for (const Row& row : connection.query(fmt::format(
             "SELECT {} FROM acceptances ORDER BY accepted_at DESC LIMIT 1000", kAcceptance.select())))
      kAcceptance.read(site.acceptances.emplace_back(), row, 0);
  }
  if (any[0].boolean(2)) {
    for (const Row& row : connection.query("SELECT route FROM distrusted_routes"))
      site.distrusted_routes.insert(row.as<RouteId>(0));
  }
  return site;
}

std::vector<Witness> load_witnesses(Connection& connection, SiteId site, RouteId route) {
  // A page that the sitemap has dropped proves nothing, and one that keeps failing is asked last.
  static const std::string kLoad = fmt::format(R"(
    SELECT t.id, {}, {}, h.target_id IS NOT NULL, {}
    FROM (SELECT target_id, min(rank) AS rank FROM (
            (SELECT target_id, 0 AS rank FROM snapshots WHERE route = $2 AND status = 200 ORDER BY target_id LIMIT 100)
            UNION ALL
            (SELECT target_id, 1 FROM snapshots WHERE status = 200 ORDER BY target_id LIMIT 100)) near
          GROUP BY 1) good
    JOIN (SELECT id, site, dropped, attempts, rendered_from, failed_at FROM targets) t ON t.id = good.target_id
    LEFT JOIN suspicions h ON h.target_id = t.id
    WHERE site = $1 AND NOT dropped
    ORDER BY attempts > 3 AND h.target_id IS NULL, rank, t.id LIMIT $3)",
                                               Codec<WallTime>::select("rendered_from"),
                                               Codec<WallTime>::select("failed_at"), kSuspicion.select());
  std::vector<Witness> witnesses;
  for (const Row& row : connection.query(kLoad, {site, route, kWitnesses + 1})) {
    Witness& witness = witnesses.emplace_back(row.as<TargetId>(0), Codec<WallTime>::read(row, 1),
                                              Codec<std::optional<WallTime>>::read(row, 2));
    if (row.boolean(3)) kSuspicion.read(witness.suspicion.emplace(), row, 4);
  }
  return witnesses;
}

void summon(Connection& connection, std::span<const TargetId> witnesses) {
  if (witnesses.empty()) return;
  // One that is locked is being stored right now. If it is still needed, the page's next look asks again.
  connection.query(R"(
    UPDATE targets
    SET priority = greatest(priority, $2::real), requeue = coalesce(lease_expires_at > now(), false),
        due_at = CASE WHEN lease_expires_at > now() THEN due_at ELSE least(due_at, now()) END
    WHERE id IN (SELECT id FROM targets WHERE id = ANY($1::bigint[]) FOR NO KEY UPDATE SKIP LOCKED))",
                   {Param::array(witnesses), priority::kWitness});
}

void begin_incident(Connection& connection, const Incident& incident) {
  std::vector<Param> params{Param::array(incident.sentinels)};
  const std::string arrays = kIncident.bind(params, std::span(&incident, 1));
  connection.query_with(fmt::format("INSERT INTO incidents (sentinels, {}) SELECT $1, * FROM unnest({})",
                                    kIncident.names(), arrays),
                        params);
}

void end_incident(Connection& connection, IncidentId incident) {
  connection.query(R"(
    WITH ended AS (UPDATE incidents SET ended_at = now() WHERE id = $1 AND ended_at IS NULL)
    UPDATE suspicions SET released = true WHERE incident_id = $1)",
                   {incident});
}

void save_acceptance(Connection& connection, const Acceptance& acceptance) {
  std::vector<Param> params;
  const std::string arrays = kAcceptance.bind(params, std::span(&acceptance, 1));
  connection.query_with(
      fmt::format("INSERT INTO acceptances ({}) SELECT * FROM unnest({})", kAcceptance.names(), arrays),
      params);
}

std::size_t end_deserted_incidents(Connection& connection) {
  std::vector<Event> events;
  connection.transaction([&] {
    events.clear();
    // A page that joined as its incident ended was not released with the others.
    for (const Row& row : connection.query(R"(
           SELECT id, site, ended_at IS NULL FROM incidents i
           WHERE CASE WHEN ended_at IS NULL THEN NOT EXISTS (SELECT FROM suspicions WHERE target_id = ANY(sentinels))
                      ELSE EXISTS (SELECT FROM suspicions s JOIN targets t ON t.id = target_id
                                   WHERE incident_id = i.id AND NOT released AND backlog_rank IS NULL AND due_at = until) END
           FOR UPDATE SKIP LOCKED)")) {
      end_incident(connection, row.as<IncidentId>(0));
      events.push_back({Event::Type::incident_ended, row.as<SiteId>(1), {}, row.as<IncidentId>(0)});
      if (!row.boolean(2)) events.pop_back();
    }
    write_events(connection, events);
  });
  return events.size();
}

std::size_t accept_held(Connection& connection, const std::string& prefix) {
  // Only an incident speaks for pages that are not held yet. One page's trouble must not excuse a later
  // outage.
  return connection
      .query(R"(
    WITH held AS (
      UPDATE suspicions SET until = date_trunc('milliseconds', now()), released = true FROM targets t
      WHERE t.id = target_id AND starts_with(url, $1) RETURNING site, worsening, incident_id
    ), kinds AS (
      INSERT INTO acceptances (site, accepted_at, prefix, worsening)
      SELECT site, now(), $1, min(worsening) FROM held WHERE incident_id IS NOT NULL
      GROUP BY site, worsening::json ->> 'kind', worsening::json ->> 'detail' ORDER BY count(*) DESC LIMIT 20
    )
    SELECT count(*) FROM held)",
             {prefix})[0]
      .as<std::size_t>(0);
}

}  // namespace prerenderd::storage
