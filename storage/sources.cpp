#include "storage/sources.h"

#include <nlohmann/json.hpp>

#include "scheduler/source/rule_source.h"
#include "scheduler/url/url.h"
#include "storage/events.h"
#include "storage/postgres/columns.h"

namespace prerenderd {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FieldChange, field, from, to)
NLOHMANN_JSON_SERIALIZE_ENUM(FieldHistory::Effect, {{FieldHistory::Effect::unknown, "unknown"},
                                                    {FieldHistory::Effect::hidden, "hidden"},
                                                    {FieldHistory::Effect::shown, "shown"}})

namespace storage {
namespace {

using nlohmann::json;
using Text = std::optional<std::string>;

Text encode_history(const History& history) {
  if (history.empty()) return std::nullopt;
  json all;
  for (const auto& [field, past] : history) {
    json& one = all[field] = {
        {"restlessness", past.restlessness}, {"effect", past.effect}, {"undecided", past.undecided}};
    if (past.judged_by) one["judged_by"] = *past.judged_by;
    if (past.moved_from) one["moved_from"] = *past.moved_from;
  }
  return all.dump();
}

History decode_history(std::string_view text) {
  History history;
  const json all = text.empty() ? json::object() : json::parse(text);
  for (const auto& [field, one] : all.items()) {
    FieldHistory& past = history[field] = {.restlessness = one.value("restlessness", 0),
                                           .effect = one.value("effect", FieldHistory::Effect::unknown),
                                           .undecided = one.value("undecided", 0)};
    if (one.contains("judged_by")) past.judged_by = one["judged_by"].get<TargetId>();
    if (one.contains("moved_from")) past.moved_from = one["moved_from"].get<std::string>();
  }
  return history;
}

template <class T>
Columns<Source>::Column of_reading(std::string_view name, T Reading::* member) {
  return {name, [member](const Source& source) { return source.last ? (*source.last).*member : T{}; },
          [member](Source& source, T value) {
            if (source.last) (*source.last).*member = std::move(value);
          }};
}

template <class T>
Columns<Source>::Column of_evidence(std::string_view name, T ChangeEvidence::* member) {
  return {name, [member](const Source& source) { return source.evidence.*member; },
          [member](Source& source, T value) { source.evidence.*member = value; }};
}

// Those that any probe may write. The large ones are sent only when they differ.
const Columns<Source> kColumns{
    of_reading("rule_hash", &Reading::rule_hash),
    of_reading("withholds", &Reading::withholds),
    of_reading("etag", &Reading::etag),
    of_reading("last_modified", &Reading::last_modified),
    of_evidence("changes", &ChangeEvidence::changes),
    of_evidence("exposure_days", &ChangeEvidence::exposure_days),
    {"version", &Source::version},
    {"failures", &Source::failures},
    {"disputes", &Source::disputes},
    {"strays", &Source::strays},
    {"missed", &Source::missed},
    {"probed_at", &Source::probed_at},
    {"read_at", &Source::read_at},
    {"changed_at", &Source::changed_at},
    {"lane", &Source::lane},
    {"due_at", &Source::due_at},
    {"failure", [](const Source& source) { return source.failures > 0 ? Text(source.failure) : Text(); },
     [](Source& source, const Text& text) { source.failure = text.value_or(""); }},
    {"history", [](const Source& source) { return encode_history(source.history); },
     [](Source& source, const Text& text) { source.history = decode_history(text.value_or("")); }},
    {"ailment", [](const Source& source) { return source.ailment(); }, [](Source&, const Text&) {}},
};

// The page after the last one that was asked, among those that share a shell.
std::optional<std::string> next_candidate(Connection& connection, const Source& source) {
  if (source.kind < SourceKind::shell) return std::nullopt;
  const Rows rows = connection.query(R"(
    SELECT url FROM ((SELECT target_id FROM baselines WHERE source_id = $1 AND target_id > $2 ORDER BY 1 LIMIT 20)
                     UNION ALL
                     (SELECT target_id FROM baselines WHERE source_id = $1 AND target_id < $2 ORDER BY 1 LIMIT 20)) b
    JOIN targets t ON t.id = target_id WHERE strpos(url, '#') = 0 ORDER BY t.id < $2, t.id LIMIT 1)",
                                     {source.id, stable_hash(source.url)});
  return rows.empty() ? std::nullopt : std::optional(rows[0].text(0));
}

}  // namespace

SourceRequest request_in(const Row& row, int first) {
  const Fields headers = row.view(first + 3).empty() ? Fields{} : decode_fields(row.view(first + 3));
  return {row.text(first), row.text(first + 1), row.text(first + 2), {headers.begin(), headers.end()}};
}

Credentials credentials_in(const Row& row, int column) {
  const json secret = json::parse(row.view(column));
  return {.headers = secret.at("headers").get<Headers>(),
          .parameters = secret.at("parameters").get<std::vector<std::string>>()};
}

void create_sources(Connection& connection, SiteId site, std::span<const SourceIdentity* const> sources) {
  if (sources.empty()) return;
  std::map<CredentialsId, std::string> secrets;
  for (const SourceIdentity* source : sources) {
    if (const auto& sent = source->credentials) {
      secrets[sent->id] = json{{"headers", sent->headers}, {"parameters", sent->parameters}}.dump(
          -1, ' ', false, json::error_handler_t::replace);
    }
  }
  if (!secrets.empty()) {
    connection.query(R"(
      INSERT INTO credentials AS c SELECT * FROM unnest($1::bigint[], $2::text[])
      ON CONFLICT (id) DO UPDATE SET secret = excluded.secret WHERE c.secret <> excluded.secret)",
                     {Param::array(secrets, [](auto& pair) { return pair.first; }),
                      Param::array(secrets, [](auto& pair) { return pair.second; })});
  }
  std::map<SourceId, const SourceIdentity*> unique;
  for (const SourceIdentity* source : sources) unique[source->id] = source;
  const auto column = [&](auto pick) {
    return Param::array(unique, [&](auto& pair) { return pick(*pair.second); });
  };
  // A site that starts to need a key keeps its sources. A rule's headers are never stored.
  connection.query(
      R"(
    INSERT INTO sources AS s (site, id, origin, rule, shape, shape_id, method, url, body, headers, kind, credentials_id)
    SELECT $1, * FROM unnest($2::bigint[], $3::text[], $4::text[], $5::text[], $6::bigint[], $7::text[], $8::text[],
                             $9::text[], $10::text[], $11::smallint[], $12::bigint[])
    ON CONFLICT (id) DO UPDATE SET credentials_id = excluded.credentials_id, headers = excluded.headers
    WHERE excluded.credentials_id IS NOT NULL AND s.credentials_id IS DISTINCT FROM excluded.credentials_id)",
      {site, column([](auto& s) { return s.id; }), column([](auto& s) { return origin_of(s.request.url); }),
       column([](auto& s) { return s.rule; }), column([](auto& s) { return s.shape; }),
       column([](auto& s) { return s.shape ? std::optional(shape_id(s)) : std::nullopt; }),
       column([](auto& s) { return s.request.method; }), column([](auto& s) { return s.request.url; }),
       column([](auto& s) { return s.request.body; }), column([](auto& s) {
         return s.rule || s.request.headers.empty()
                    ? ""
                    : encode({s.request.headers.begin(), s.request.headers.end()});
       }),
       column([](auto& s) { return s.kind; }),
       column([](auto& s) { return s.credentials ? std::optional(s.credentials->id) : std::nullopt; })});
}

Sources lock_sources(Connection& connection, std::span<const SourceId> ids) {
  Sources sources;
  if (ids.empty()) return sources;
  static const std::string kLock = fmt::format(R"(
    SELECT id, kind, shape_id, url, fields, (SELECT history FROM shapes WHERE id = shape_id), list_sums, {}
    FROM sources WHERE id = ANY($1::bigint[]) ORDER BY id FOR NO KEY UPDATE)",
                                               kColumns.select());
  for (const Row& row : connection.query(kLock, {Param::array(ids)})) {
    Source& source = sources.rows[row.as<SourceId>(0)] = {
        row.as<SourceId>(0), row.as<SourceKind>(1), Codec<std::optional<ShapeId>>::read(row, 2), row.text(3)};
    if (!row.null(4))
      source.last = Reading{.fields = decode_fields(row.view(4)),
                            .list_sums = row.null(6) ? Fields{} : decode_fields(row.view(6))};
    if (!row.null(5) && !sources.priors.contains(*source.shape))
      sources.priors[*source.shape] = decode_history(row.view(5));
    kColumns.read(source, row, 7);
  }
  return sources;
}

void save_sources(Connection& connection, const Sources& before, const Sources& after) {
  std::vector<const Source*> rows;
  for (const auto& [id, source] : after.rows) {
    if (source != before.rows.at(id)) rows.push_back(&source);
  }
  if (!rows.empty()) {
    const auto if_new = [&](auto pick, auto spell) {
      return Param::array(rows, [&](const Source* source) {
        return pick(*source) == pick(before.rows.at(source->id)) ? Text() : Text(spell(*source));
      });
    };
    static const Fields kUnread;
    std::vector<Param> params{
        Param::array(rows, &Source::id),
        if_new([](auto& s) -> auto& { return s.last ? s.last->fields : kUnread; },
               [](auto& s) { return encode(s.last->fields); }),
        if_new([](auto& s) { return s.version; }, [](auto& s) { return json(s.last_change).dump(); }),
        if_new([](auto& s) -> auto& { return s.url; }, [](auto& s) { return s.url; }),
        if_new([](auto& s) -> auto& { return s.last ? s.last->list_sums : kUnread; },
               [](auto& s) { return encode(s.last->list_sums); })};
    const std::string arrays =
        kColumns.bind(params, rows, [](const Source* source) -> auto& { return *source; });
    connection.query_with(fmt::format(R"(
      UPDATE sources s
      SET fields = coalesce(n.fields, s.fields), last_change = coalesce(n.last_change, s.last_change),
          url = coalesce(n.url, s.url), list_sums = coalesce(n.list_sums, s.list_sums), {}
      FROM unnest($1::bigint[], $2::text[], $3::text[], $4::text[], $5::text[], {})
        AS n(id, fields, last_change, url, list_sums, {})
      WHERE s.id = n.id AND s.id = ANY($1::bigint[]))",
                                      kColumns.assign_from("n"), arrays, kColumns.names()),
                          params);
  }
  // A prior is only advice, so one that two transactions write at once may lose a step.
  for (const auto& [shape, prior] : after.priors) {
    const auto was = before.priors.find(shape);
    if (was == before.priors.end() ? prior.empty() : prior == was->second) continue;
    connection.query(R"(
      INSERT INTO shapes VALUES ($1, coalesce($2, '')) ON CONFLICT (id) DO UPDATE SET history = excluded.history)",
                     {shape, encode_history(prior)});
  }
}

RecordedProbes record_probes(Connection& connection, std::vector<ProbeRecord> probes, bool dry_run,
                             Duration verified_interval) {
  std::vector<SourceId> ids;
  ids.reserve(probes.size());
  for (const ProbeRecord& record : probes) ids.push_back(record.source);
  RecordedProbes recorded;
  connection.transaction([&] {
    recorded = {};
    const Sources before = lock_sources(connection, ids);
    const WallTime now = database_now(connection);
    Sources after{.priors = before.priors};
    std::vector<SourceId> fanning_out;
    std::vector<Detection> strays;
    for (ProbeRecord& record : probes) {
      const auto found = before.rows.find(record.source);
      if (found == before.rows.end()) {
        recorded.outcomes.push_back(ProbeOutcome::unchanged);  // its last page is gone
        continue;
      }
      const Source& source = found->second;
      History& prior = after.priors[source.shape.value_or(ShapeId{})];
      record.probe.sent_at = now - record.age;
      Probed probed =
          on_probe(source, prior, record.probe, {now, dry_run, next_candidate(connection, source)});
      // A hint that arrived during the probe keeps the source urgent.
      if (record.reschedule && probed.source.lane != ProbeLane::urgent) {
        probed.source.due_at = record.reschedule(source, probed.source, now);
        probed.source.lane = ProbeLane::routine;
      }
      recorded.outcomes.push_back(probed.outcome);
      recorded.urgent = recorded.urgent || probed.source.lane == ProbeLane::urgent;
      if (probed.renew) recorded.to_renew.push_back(source.id);
      if (probed.fan_out) fanning_out.push_back(source.id);
      if (probed.stray_page) strays.push_back({*probed.stray_page, source.id});
      prior = std::move(probed.prior);
      after.rows[source.id] = std::move(probed.source);
    }
    save_sources(connection, before, after);
    recorded.fan_out = fan_out(connection, fanning_out, strays, verified_interval);
  });
  return recorded;
}

void set_rule_sources(Connection& connection, SiteId site, std::span<const RuleSource> wanted,
                      Duration verified_interval) {
  if (wanted.empty()) return;
  std::vector<const SourceIdentity*> sources;
  for (const RuleSource& one : wanted) {
    if (one.source) sources.push_back(&*one.source);
  }
  const Param targets = Param::array(wanted, &RuleSource::target);
  const Param ids = Param::array(wanted, [](const RuleSource& one) {
    return one.source ? std::optional(one.source->id) : std::nullopt;
  });
  connection.transaction([&] {
    create_sources(connection, site, sources);
    const auto replaced = connection
                              .query(R"(
      WITH wanted AS (
        SELECT * FROM unnest($1::bigint[], $2::bigint[]) AS k(target_id, source_id)
      ), added AS (
        INSERT INTO baselines (source_id, target_id, version)
        SELECT source_id, target_id, s.version
        FROM wanted JOIN sources s ON s.id = source_id JOIN targets t ON t.id = target_id
        WHERE s.id = ANY($2::bigint[]) AND t.id = ANY($1::bigint[])
        ON CONFLICT DO NOTHING RETURNING target_id
      ), dropped AS (
        DELETE FROM baselines b USING wanted w, sources s
        WHERE b.target_id = ANY($1::bigint[]) AND b.target_id = w.target_id AND s.id = b.source_id
          AND s.rule IS NOT NULL AND b.source_id IS DISTINCT FROM w.source_id
        RETURNING b.target_id, is_behind(b, s) AS behind, s.withholds
      ), outdated AS (
        -- The baseline was all that knew of a change whose fan-out has not come this far.
        UPDATE targets t
        SET generation = generation + 1, withheld_generation = CASE WHEN withholds THEN generation + 1 ELSE withheld_generation END,
            detected_at = coalesce(detected_at, now()), backlog_at = coalesce(backlog_at, now()),
            backlog_rank = greatest(backlog_rank, demand_now(demand, asked_at))
        FROM dropped WHERE behind AND t.id = target_id
      ), gapped AS (
        UPDATE snapshots SET gaps = coalesce(gaps, '[{"why": "Its rule has changed since it was rendered."}]')
        WHERE target_id = ANY(ARRAY(SELECT target_id FROM dropped))
      )
      SELECT id FROM targets WHERE verified AND id = ANY(ARRAY(TABLE added UNION SELECT target_id FROM dropped)))",
                                     {targets, ids})
                              .ids<TargetId>();
    touch_pages(connection, reverify(connection, replaced, verified_interval));
  });
}

std::optional<TargetId> apply_rules(Connection& connection, const std::vector<Rule>& rules, TargetId from,
                                    Duration verified_interval) {
  constexpr std::size_t kTargets = 2000;
  const Rows rows = connection.query(R"(
    SELECT id, url, (SELECT s.id FROM baselines JOIN sources s ON s.id = source_id
                     WHERE target_id = t.id AND s.rule IS NOT NULL LIMIT 1), site
    FROM targets t WHERE t.id >= $1 ORDER BY t.id LIMIT $2)",
                                     {from, kTargets});
  std::map<SiteId, std::vector<RuleSource>> wrong;
  for (const Row& row : rows) {
    RuleSource wanted{row.as<TargetId>(0), rule_source(rules, row.view(1))};
    const bool right = wanted.source ? !row.null(2) && row.as<SourceId>(2) == wanted.source->id : row.null(2);
    if (!right) wrong[row.as<SiteId>(3)].push_back(std::move(wanted));
  }
  for (const auto& [site, wanted] : wrong) set_rule_sources(connection, site, wanted, verified_interval);
  return rows.size() < kTargets ? std::nullopt : std::optional(rows[kTargets - 1].as<TargetId>(0));
}

std::vector<TargetId> tie_baseline(Connection& connection, TargetId target, SourceId source,
                                   Duration verified_interval) {
  std::vector<TargetId> verified;
  connection.transaction([&] {
    connection.query(R"(
      UPDATE baselines SET tied = true
      WHERE source_id = $2 AND version IS NOT NULL
        AND target_id = (SELECT id FROM targets
                         WHERE id = $1 AND probed_before AND attempts = 0 AND generation = rendered_generation
                         FOR NO KEY UPDATE))",
                     {target, source});
    verified = reverify(connection, {&target, 1}, verified_interval);
    touch_pages(connection, verified);
  });
  return verified;
}

}  // namespace storage
}  // namespace prerenderd
