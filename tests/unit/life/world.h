#pragma once

#include <fmt/format.h>

#include "scheduler/target/target.h"
#include "scheduler/url/url.h"

namespace prerenderd::test {

// Rows in maps and a clock, in the place of storage: it loads, calls on_result or on_probe, and writes what
// they return. What is set-based SQL there (claims, triggers, fan-outs, witnesses) is a few lines here.
struct World {
  static std::string url(int page) {
    return fmt::format("https://shop.example/{}/{}", page < 100 ? "p" : "blog", page);
  }
  static TargetId id(int page) { return TargetId{page}; }

  // Enough words of its own to be unlike every other page.
  static std::string html(int page, const std::string& more = "") {
    const std::string name(1 + page / 26, static_cast<char>('a' + page % 26));
    std::string text;
    for (char letter = 'a'; letter <= 'z'; ++letter) text += fmt::format("{}word{} and ", name, letter);
    return fmt::format(
        "<title>The {0} kettle</title><link rel=canonical href=/{0}><script type=application/ld+json>{{}}"
        "</script><h1>Kettle {0}</h1><p>{1}{2}",
        name, text, more);
  }

  static Input saw(int source, Fields fields, SourceKind kind = SourceKind::learned,
                   const char* shape = "api") {
    return {{SourceId{source},
             kind,
             {.url = fmt::format("https://shop.example/api/{}", source)},
             std::nullopt,
             shape},
            Reading{std::move(fields)}};
  }

  static FailedRequest down(int source) {
    const SourceIdentity identity = saw(source, {}).source;
    return {shape_id(identity), identity, "/api answered 503"};
  }

  static Result result(int page, const std::string& html, std::vector<Input> inputs = {}, int status = 200,
                       Headers headers = {}) {
    return make_result({{id(page)}, url(page)},
                       {.captures = {{.status = status, .headers = std::move(headers), .html = html}}},
                       {.sources = std::move(inputs)}, {{{"https://shop.example"}}, {{Device::desktop}}, 24h},
                       {});
  }

  Target& target(int page) {
    return pages.try_emplace(id(page), PageRows{{.id = id(page)}}).first->second.target;
  }
  PageRows& rows(int page) { return pages.at(id(page)); }
  Source& source(int number) { return sources.rows.at(SourceId{number}); }
  bool outdated(int page) { return target(page).generation > target(page).rendered_generation; }
  Duration due_in(int page) { return target(page).due_at - now; }

  void lease(int page) {
    Target& one = target(page);
    one.lease = ++leases;
    one.leased_at = now += 1ms;
    one.due_at = (one.lease_expires_at = now + 2min).value();
    one.lease_generation = one.generation;
    one.requeue = false;
    ++one.attempts;
    now += 1ms;
  }

  Verdict finish(Result made) {
    const TargetId page = made.lease.target;
    if (made.lease.secret == 0) made.lease.secret = pages.at(page).target.lease.value_or(0);
    for (const Input& input : made.inputs.sources) create(input.source);
    for (const FailedRequest& failed : made.inputs.failed) {
      if (failed.source) create(*failed.source);
    }
    const RouteId route{stable_hash(made.route)};
    const Evidence evidence{incidents, acceptances, [&] { return witnesses(page, route); }};
    Decision decision = on_result(pages.at(page), made, {sources, evidence, distrusted, policy, now += 1ms});
    if (!decision.verdict.outcome) return {};
    pages.at(page) = std::move(decision.page);
    for (auto& [shape, prior] : decision.sources.priors) sources.priors[shape] = prior;
    for (auto& [key, row] : decision.sources.rows) {
      if (needs_fan_out(std::exchange(sources.rows.at(key), row), row)) fan_out(row);
    }
    for (const TargetId witness : decision.summoned) {
      Target& one = pages.at(witness).target;
      (one.lease ? one.requeue : summoned[witness]) = true;
      if (!one.lease) one.due_at = now;
    }
    if (decision.began) incidents.push_back(*decision.began);
    for (const Incident& ended : decision.ended) {
      std::erase_if(incidents, [&](const Incident& open) { return open.id == ended.id; });
      for (auto& [key, held] : pages) {
        if (held.suspicion && held.suspicion->incident == ended.id && !held.target.lease)
          held.target.due_at = now;
      }
    }
    if (decision.accepted) acceptances.push_back(*decision.accepted);
    distrusted = distrusted || decision.verdict.missed_change;
    for (const Event& event : decision.events) events.emplace_back(name_of(event.type));
    return decision.verdict;
  }

  Verdict render(Result made) {
    lease(static_cast<int>(made.lease.target));
    return finish(std::move(made));
  }

  RenderOutcome render(int page, const std::string& html, std::vector<Input> inputs = {}, int status = 200) {
    return render(result(page, html, std::move(inputs), status)).outcome.value();
  }

  Probed probe(int number, const Probe& probe, std::optional<std::string> next_candidate = std::nullopt) {
    History& prior = sources.priors[source(number).shape.value()];
    Probe sent = probe;
    sent.sent_at = now += 1ms;
    Probed probed =
        on_probe(source(number), prior, sent, {now += 1ms, policy.dry_run, std::move(next_candidate)});
    prior = probed.prior;
    source(number) = probed.source;
    if (probed.fan_out) fan_out(probed.source);
    return probed;
  }

  ProbeOutcome probe(int number, Fields fields) {
    return probe(number, {Probe::Result::read, {std::move(fields)}}).outcome;
  }

  // Renders whatever is due, with `origin` giving each page's result, until `span` has passed. Gives how
  // many.
  int run(Duration span, const std::function<Result(int page)>& origin) {
    int renders = 0;
    for (const WallTime end = now + span;; ++renders) {
      const auto next = std::ranges::min_element(pages, {}, [&](const auto& pair) {
        return std::pair(std::max(pair.second.target.due_at, now), !summoned.contains(pair.first));
      });
      now = std::min(std::max(now, next->second.target.due_at), end);
      if (now == end) return renders;
      summoned.erase(next->first);
      render(origin(static_cast<int>(next->first)));
      now += 100ms;
    }
  }

  WallTime now{1'800'000'000s};
  ResultPolicy policy{.verified_interval = 7 * 24h, .hold = 6h};
  std::map<TargetId, PageRows> pages;
  Sources sources;
  std::vector<Incident> incidents;
  std::vector<Acceptance> acceptances;
  std::map<TargetId, bool> summoned;
  std::vector<std::string> events;
  bool distrusted = false;
  std::int64_t leases = 0;

 private:
  void create(const SourceIdentity& identity) {
    sources.rows.try_emplace(identity.id,
                             Source{identity.id, identity.kind, shape_id(identity), identity.request.url});
  }

  std::vector<Witness> witnesses(TargetId suspect, RouteId route) const {
    std::vector<Witness> found;
    for (const bool own_route : {true, false}) {
      for (const auto& [key, page] : pages) {
        if (key == suspect || page.snapshots.empty() || page.snapshots[0].status != 200 ||
            page.target.dropped || (page.snapshots[0].route == route) != own_route ||
            found.size() == kWitnesses) {
          continue;
        }
        found.push_back({key, page.target.rendered_from.value(), page.target.failed_at, page.suspicion});
      }
    }
    return found;
  }

  void fan_out(const Source& changed) {
    for (auto& [key, page] : pages) {
      for (Baseline& baseline : page.baselines) {
        if (baseline.source != changed.id ||
            (baseline.version ? baseline.version >= changed.version : changed.missed))
          continue;
        baseline.version = changed.version;
        ++page.target.generation;
        page.target.detected_at = page.target.detected_at.value_or(now);
        // The trigger follows at once.
        page.target.requeue = page.target.lease.has_value();
        if (!page.target.lease) page.target.due_at = now;
      }
    }
  }
};

}  // namespace prerenderd::test
