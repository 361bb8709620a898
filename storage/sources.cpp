#include "storage/sources.h"

#include <nlohmann/json.hpp>

#include "scheduler/url/url.h"

namespace prerenderd::storage {
namespace {

using nlohmann::json;
using Text = std::optional<std::string>;

std::string encode_change(const std::vector<FieldChange>& change) {
  json list = json::array();
  for (const auto& [field, from, to] : change) list.push_back({{"field", field}, {"from", from}, {"to", to}});
  return list.dump();
}

std::string encode_unless_empty(const Fields& fields) {
  return fields.empty() ? "" : encode(fields);
}

Fields decode_unless_empty(std::string_view text) {
  return text.empty() ? Fields{} : decode_fields(text);
}

}  // namespace

FieldNames changed_fields(std::string_view last_change) {
  FieldNames names;
  if (last_change.empty()) return names;
  for (const json& change : json::parse(last_change)) names.insert(change.at("field").get<std::string>());
  return names;
}

Headers decode_headers(std::string_view stored) {
  const Fields headers = decode_unless_empty(stored);
  return {headers.begin(), headers.end()};
}

void create_sources(Connection& connection, std::span<const SourceIdentity* const> sources) {
  if (sources.empty()) return;
  const auto column = [&](auto pick) {
    return Param::array(sources, [&](const SourceIdentity* s) { return pick(*s); });
  };
  connection.query(
      R"(
    INSERT INTO sources (id, origin, rule, shape, shape_id, method, url, body, headers, shell)
    SELECT * FROM unnest($1::bigint[], $2::text[], $3::text[], $4::text[], $5::bigint[], $6::text[], $7::text[],
                         $8::text[], $9::text[], $10::boolean[])
    ORDER BY 1 ON CONFLICT DO NOTHING)",
      {column([](auto& s) { return s.id; }), column([](auto& s) { return origin_of(s.request.url); }),
       column([](auto& s) { return s.rule; }), column([](auto& s) { return s.shape; }),
       column([](auto& s) { return s.shape ? std::optional(stable_hash(*s.shape)) : std::nullopt; }),
       column([](auto& s) { return s.request.method; }), column([](auto& s) { return s.request.url; }),
       column([](auto& s) { return s.request.body; }), column([](auto& s) {
         return s.rule ? "" : encode_unless_empty({s.request.headers.begin(), s.request.headers.end()});
       }),
       column([](auto& s) { return s.shell; })});
}

LockedSources lock_sources(Connection& connection,
                           const std::map<SourceId, std::optional<std::int64_t>>& expected) {
  LockedSources locked;
  if (expected.empty()) return locked;
  const Rows rows = connection.query(R"(
    SELECT id, shape_id, fingerprint, rule_hash, withholds, etag, last_modified,
           CASE WHEN fingerprint IS DISTINCT FROM expected OR unprobed <> '' THEN fields END,
           version, failures, noisy_renders, date_part('epoch', probed_at), date_part('epoch', changed_at),
           date_part('epoch', noisy_until), changes, exposure_days, streaks, unprobed,
           date_part('epoch', date_trunc('milliseconds', now())), shell, shown, disagreements, repeats
    FROM sources JOIN unnest($1::bigint[], $2::bigint[]) AS k(id, expected) USING (id)
    WHERE id = ANY($1::bigint[]) ORDER BY id FOR NO KEY UPDATE OF sources)",
                                     {Param::array(expected, [](auto& pair) { return pair.first; }),
                                      Param::array(expected, [](auto& pair) { return pair.second; })});
  for (const Row& row : rows) {
    const auto maybe = [&](int column) {
      return row.null(column) ? std::nullopt : std::optional(row.integer(column));
    };
    locked.states[row.as<SourceId>(0)] = {
        .id = row.as<SourceId>(0),
        .shape_id = maybe(1),
        .fingerprint = maybe(2),
        .last = {decode_unless_empty(row.view(7)), row.integer(3), row.boolean(4), row.text(5), row.text(6)},
        .version = row.as<int>(8),
        .failures = row.as<int>(9),
        .noisy_renders = row.as<int>(10),
        .disagreements = row.as<int>(21),
        .repeats = row.as<int>(22),
        .probed_at = row.time(11),
        .changed_at = row.time(12),
        .noisy_until = row.time(13),
        .evidence = {row.real(14), row.real(15)},
        .shell = row.boolean(19),
        .streaks = decode_unless_empty(row.view(16)),
        .unprobed = decode_unless_empty(row.view(17)),
        .shown = decode_unless_empty(row.view(20))};
    locked.now = WallTime(row.duration(18));
  }
  return locked;
}

void save_sources(Connection& connection, const std::map<SourceId, SourceState>& states) {
  if (states.empty()) return;
  const auto column = [&](auto pick) {
    return Param::array(states, [&](auto& pair) { return pick(pair.second); });
  };
  // A hint that arrived during the probe keeps the source due.
  connection.query(R"(
    UPDATE sources s
    SET fingerprint = n.fingerprint, rule_hash = n.rule_hash, withholds = n.withholds, etag = n.etag,
        last_modified = n.last_modified, fields = coalesce(n.fields, s.fields), version = n.version,
        failures = n.failures, noisy_renders = n.noisy_renders, probed_at = n.probed_at, changed_at = n.changed_at,
        noisy_until = n.noisy_until, changes = n.changes, exposure_days = n.exposure_days, streaks = n.streaks,
        unprobed = n.unprobed, last_change = coalesce(n.last_change, s.last_change), url = coalesce(n.url, s.url),
        failure = CASE WHEN n.failures > 0 THEN coalesce(n.failure, s.failure) END, shown = n.shown,
        disagreements = n.disagreements, repeats = n.repeats,
        due_at = CASE WHEN s.due_at = 'epoch' THEN s.due_at ELSE coalesce(n.due_at, s.due_at) END,
        spread_from = CASE WHEN n.spread THEN -9223372036854775808 ELSE s.spread_from END
    FROM unnest($1::bigint[], $2::bigint[], $3::bigint[], $4::boolean[], $5::text[], $6::text[], $7::text[], $8::int[],
                $9::int[], $10::int[], $11::timestamptz[], $12::timestamptz[], $13::timestamptz[], $14::real[],
                $15::real[], $16::text[], $17::text[], $18::text[], $19::text[], $20::timestamptz[], $21::boolean[],
                $22::text[], $23::text[], $24::int[], $25::int[])
      AS n(id, fingerprint, rule_hash, withholds, etag, last_modified, fields, version, failures, noisy_renders,
           probed_at, changed_at, noisy_until, changes, exposure_days, streaks, unprobed, last_change, url, due_at, spread,
           failure, shown, disagreements, repeats)
    WHERE s.id = n.id AND s.id = ANY($1::bigint[]))",
                   {column([](auto& s) { return s.id; }),
                    column([](auto& s) { return s.fingerprint; }),
                    column([](auto& s) { return s.last.rule_hash; }),
                    column([](auto& s) { return s.last.withholds; }),
                    column([](auto& s) { return s.last.etag; }),
                    column([](auto& s) { return s.last.last_modified; }),
                    column([](auto& s) { return s.rewritten ? Text(encode(s.last.fields)) : Text(); }),
                    column([](auto& s) { return s.version; }),
                    column([](auto& s) { return s.failures; }),
                    column([](auto& s) { return s.noisy_renders; }),
                    column([](auto& s) { return s.probed_at; }),
                    column([](auto& s) { return s.changed_at; }),
                    column([](auto& s) { return s.noisy_until; }),
                    column([](auto& s) { return s.evidence.changes; }),
                    column([](auto& s) { return s.evidence.exposure_days; }),
                    column([](auto& s) { return encode_unless_empty(s.streaks); }),
                    column([](auto& s) { return encode_unless_empty(s.unprobed); }),
                    column([](auto& s) { return s.change ? Text(encode_change(*s.change)) : Text(); }),
                    column([](auto& s) { return s.url; }),
                    column([](auto& s) { return s.due_at; }),
                    column([](auto& s) { return s.spread; }),
                    column([](auto& s) { return s.failure; }),
                    column([](auto& s) { return encode_unless_empty(s.shown); }),
                    column([](auto& s) { return s.disagreements; }),
                    column([](auto& s) { return s.repeats; })});
}

}  // namespace prerenderd::storage
