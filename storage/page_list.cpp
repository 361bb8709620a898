#include "storage/page_list.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <array>

#include "storage/audits.h"

namespace prerenderd::storage {
namespace {

using nlohmann::json;

const std::string kHeld = "t.id IN (SELECT target_id FROM suspicions)";
// The first half of each pair spares most rows the subquery in its second.
const std::string kOutdated = "(generation > rendered_generation OR " + kHeld + R"(
  OR (EXISTS (SELECT FROM sources WHERE fan_out_from IS NOT NULL)
      AND EXISTS (SELECT FROM baselines b JOIN sources s ON s.id = source_id WHERE target_id = t.id AND is_behind(b, s) OFFSET 0))
  OR (t.url ^@ ANY(ARRAY(SELECT prefix FROM invalidations)) AND NOT not_html
      AND EXISTS (SELECT FROM invalidations i WHERE starts_with(t.url, prefix) AND i.created_at > rendered_from))))";

// A page that is in several states is shown with the first.
const std::array<std::pair<std::string_view, std::string>, 9> kStates{{
    {"removed", "not_html AND removal_of(t.url) IS NOT NULL"},
    {"held", kHeld},
    {"failing", "failed_at IS NOT NULL"},
    {"unrendered", "rendered_at IS NULL"},
    {"not_html", "not_html AND removal_of(t.url) IS NULL"},
    {"outdated", kOutdated},
    {"expired", "rendered_at + make_interval(secs => interval_s) <= now() AND NOT not_html"},
    {"current",
     "rendered_at + make_interval(secs => interval_s) > now() AND NOT not_html AND NOT " + kOutdated},
    {"unverified", "NOT verified AND rendered_at IS NOT NULL AND NOT not_html"},
}};

// Targets have no index on their URL or state, which would slow every walk and claim. So the next few are
// read by id, which fills a page unless matches are rare, and rare matches are found fastest by reading the
// table.
constexpr int kNearby = 3000;

class Search {
 public:
  explicit Search(const PageFilter& filter) : limit_(filter.limit) {
    after_ = filter.after ? "> " + bind(*filter.after) : "IS NOT NULL";
    if (filter.site) require("t.site = " + bind(*filter.site));
    if (!filter.prefix.empty()) {
      // URLs are ASCII, and two comparisons cost less than starts_with().
      require(fmt::format("t.url >= {0} AND t.url < {0} || chr(127)", bind(filter.prefix)));
    }
    for (const auto& [name, condition] : kStates) {
      if (name == filter.state) require(condition);
    }
    if (filter.finding) require(has_finding(*filter.finding));
    if (!filter.unfetched_by.empty()) {
      require(fmt::format(
          "listed AND NOT EXISTS (SELECT FROM fetches WHERE target_id = t.id AND {} IN (crawler, 'any'))",
          bind(filter.unfetched_by)));
    }
    if (!filter.because.empty()) {
      require(fmt::format(
          "NOT verified AND strpos(lower(array_to_string(unverified_because(t), ' ')), lower({})) > 0",
          bind(filter.because)));
    }
  }

  // Each gives one more than the limit, if there is more.
  std::vector<TargetId> nearby(Connection& connection) const {
    return run(connection,
               fmt::format("(SELECT * FROM targets WHERE id {} ORDER BY id LIMIT {})", after_, kNearby),
               "id");
  }
  std::vector<TargetId> anywhere(Connection& connection) const {
    // Adding zero keeps the planner from walking the index.
    return run(connection, fmt::format("(SELECT * FROM targets WHERE id + 0 {})", after_), "id + 0");
  }

 private:
  std::string bind(Param value) {
    params_.push_back(std::move(value));
    return fmt::format("${}", params_.size());
  }
  void require(const std::string& condition) { where_ += " AND " + condition; }

  std::vector<TargetId> run(Connection& connection, const std::string& from, std::string_view order) const {
    return connection
        .query_with(
            fmt::format("SELECT id FROM {} t WHERE {} ORDER BY {} LIMIT {}", from, where_, order, limit_ + 1),
            params_)
        .ids<TargetId>();
  }

  int limit_;
  std::vector<Param> params_;
  std::string after_;
  std::string where_ = "true";
};

json describe(Connection& connection, const std::vector<TargetId>& ids) {
  std::string state;
  for (const auto& [name, condition] : kStates) state += fmt::format(" WHEN {} THEN '{}'", condition, name);
  return json::parse(connection
                         .query(fmt::format(R"(
    SELECT coalesce(json_agg(json_build_object(
      'url', url, 'site', (SELECT name FROM sites WHERE id = t.site), 'state', CASE {} END,
      'listed', listed, 'verified', verified, 'rendered_at', rfc3339(rendered_at), 'failure', failure,
      'withheld', withheld_generation > rendered_generation OR EXISTS (
        SELECT FROM invalidations i WHERE withhold AND starts_with(t.url, prefix) AND i.created_at > rendered_from)
        OR EXISTS (SELECT FROM baselines b JOIN sources s ON s.id = source_id
                   WHERE target_id = t.id AND is_behind(b, s) AND withholds OFFSET 0),
      'status', (SELECT status FROM snapshots WHERE target_id = t.id ORDER BY device LIMIT 1),
      'title', (SELECT nullif(title, '') FROM audits WHERE target_id = t.id),
      'unverified_because', CASE WHEN verified OR not_html THEN '{{}}' ELSE unverified_because(t) END) ORDER BY id), '[]')
    FROM targets t WHERE id = ANY($1::bigint[]))",
                                            state),
                                {Param::array(ids)})[0]
                         .view(0));
}

}  // namespace

std::vector<std::string_view> page_states() {
  std::vector<std::string_view> names;
  names.reserve(kStates.size());
  for (const auto& [name, condition] : kStates) names.push_back(name);
  return names;
}

json list_pages(Connection& connection, const PageFilter& filter) {
  const Search search(filter);
  json list;
  connection.transaction([&] {
    connection.query("SET LOCAL jit = off");
    std::vector<TargetId> ids = search.nearby(connection);
    json next;
    if (std::ssize(ids) <= filter.limit) {
      const Rows last = connection.query("SELECT id FROM targets WHERE id > $1 ORDER BY id OFFSET $2 LIMIT 1",
                                         {filter.after.value_or(INT64_MIN), kNearby - 1});
      // Reasons cost too much to work out for a whole table, so that search stops here, for the caller to go
      // on.
      if (!last.empty() && !filter.because.empty()) next = last[0].text(0);
      if (!last.empty() && filter.because.empty()) ids = search.anywhere(connection);
    }
    if (std::ssize(ids) > filter.limit) {
      ids.pop_back();
      next = std::to_string(static_cast<std::int64_t>(ids.back()));
    }
    list = {{"pages", describe(connection, ids)}, {"next", next}};
  });
  return list;
}

}  // namespace prerenderd::storage
