#include "metrics/catalogue.h"

namespace prerenderd::metrics {
namespace {

const Label kTrafficClass{"traffic_class", {"crawler", "human", "operator", "worker"}};
const Label kGate{"gate", {"lookups", "misses"}};
const Label kListener{"listener", {"serve", "admin"}};
const Label kStage{"stage", {"trigger", "render"}};
const Label kBatch{"batch", {"detections", "refreshes", "demand", "crawls", "results"}};
const Label kRole{"role", {"ingest", "probe", "trigger", "render", "serve"}};
const Label kPool{"pool", {"serving", "background"}};
const Label kCrawler{"crawler", {kCrawlerNames.begin(), kCrawlerNames.end()}};
const Label kState{"state", {kTargetStates.begin(), kTargetStates.end()}};
const Label kResult{"result", {"hit", "stale", "rendered", "origin", "refused"}};

const std::vector<double> kShort{0.001, 0.005, 0.025, 0.1, 0.5, 2, 10};
const std::vector<double> kRender{0.1, 0.25, 0.5, 1, 2, 5, 10, 20, 60};
const std::vector<double> kLong{1, 5, 15, 60, 300, 900, 3600, 14400, 86400};
const std::vector<double> kDays{60, 300, 900, 3600, 14400, 86400, 259200, 604800};

}  // namespace

Catalogue::Catalogue()
    : serve_requests(
          counters("serve_requests_total", "Page answers. `hit` and `rendered` are current.", {kResult})),
      crawler_requests(counters("crawler_requests_total", "Page requests from known crawlers.", {kCrawler})),
      serve_refusals(
          counters("serve_refusals_total", "Refused page requests.",
                   {{"reason", {"token", "url", "foreign_origin", "loop", "shed", "unavailable"}}})),
      memory_lookups(
          counters("memory_lookups_total", "Lookups in the memory cache.", {{"outcome", {"hit", "miss"}}})),
      memory_bytes(gauge("memory_cache_bytes", "Size of the snapshots held in memory.")),
      miss_seconds(histogram("miss_seconds", "Time a request waited for a render or the origin.", kRender)),
      checks(counters("checks_total", "Requests whose page was to be checked first, by what that found.",
                      {{"outcome", {"unchanged", "changed", "skipped"}}})),
      discovered(counters("discovered_total", "Unknown URLs that requests asked for.",
                          {{"outcome", {"created", "rate_limited", "full"}}})),

      admission_shed(counters("admission_shed_total", "Requests answered 503 for want of a slot.",
                              {kTrafficClass, kGate})),
      admission_slots_in_use(gauges("admission_slots_in_use", "Slots held now.", {kTrafficClass, kGate})),
      admission_wait_seconds(histograms("admission_wait_seconds", "Time spent waiting for a slot.",
                                        {kTrafficClass, kGate}, kShort)),
      http_connections(gauges("http_connections", "Open connections.", {kListener})),
      http_refusals(
          counters("http_refusals_total", "Requests refused by a limit of the listener.",
                   {kListener, {"reason", {"malformed", "header", "body", "slow", "connections"}}})),

      detection_to_snapshot_seconds(histogram("detection_to_snapshot_seconds",
                                              "Time from a detection to the snapshot that shows it.", kLong)),
      targets(gauges("targets", "Targets in the cluster. The states overlap.", {kState})),
      backlog(gauges("backlog", "Targets in the cluster that wait for a trigger or a renderer.", {kStage})),
      backlog_oldest_seconds(gauges("backlog_oldest_seconds", "Longest wait in the backlog.", {kStage})),
      renders_saved(counter("renders_saved_total", "Routine renders that verified pages did not need.")),

      site_targets(gauges_by_site("site_targets", "`targets`, by site.", kState)),
      site_backlog(gauges_by_site("site_backlog", "`backlog`, by site.", kStage)),
      site_backlog_oldest_seconds(
          gauges_by_site("site_backlog_oldest_seconds", "`backlog_oldest_seconds`, by site.", kStage)),
      site_crawls(counters_by_site("site_crawls_total", "Answers to known crawlers, by site.", kResult)),

      announcements(counters(
          "announcements_total", "Events, by what became of them. `failed` ones are sent again.",
          {{"channel", {"indexnow", "webhook"}}, {"outcome", {"sent", "refused", "failed", "expired"}}})),
      change_to_fetch_seconds(histogram("change_to_fetch_seconds",
                                        "Time from a change to the first crawler that got it.", kDays)),

      sitemap_walks(counters("sitemap_walks_total", "Walks that ended.",
                             {{"outcome", {"complete", "incomplete", "failed"}}})),
      sitemap_created(counter("sitemap_created_total", "Targets that walks created.")),
      sitemap_created_soon(counter("sitemap_created_soon_total", "New targets that took the fast path.")),
      sitemap_unlisted(counter("sitemap_unlisted_total", "Targets that no sitemap lists any more.")),
      sitemap_skipped(counters("sitemap_skipped_total", "Listed URLs that are not targets.",
                               {{"reason", {"malformed", "too_long", "foreign_origin", "excluded"}}})),
      sitemap_hints(
          counters("sitemap_hints_total", "Moved `lastmod` values.", {{"outcome", {"followed", "ignored"}}})),
      sitemap_held(gauge("sitemap_held", "Sitemaps whose sudden loss of URLs is not believed yet.")),
      sitemap_last_walk_seconds(gauge("sitemap_last_walk_seconds", "Length of the last walk.")),

      probes(counters("probes_total", "Probes, by what they found.",
                      {{"outcome", {"seeded", "unchanged", "changed", "rebaselined", "failed"}}})),
      probe_passes(counter("probe_passes_total", "Passes that ended.")),
      probe_last_pass_seconds(gauge("probe_last_pass_seconds", "Length of the last pass.")),
      probe_pushbacks(counter("probe_pushbacks_total", "Answers and timeouts that slowed requests down.")),
      probes_skipped(
          counter("probes_skipped_total", "Probes outside a pass that got no turn in their share.")),
      canary_trips(counter("canary_trips_total", "Passes that a canary started.")),
      missed_changes(counter("missed_changes_total", "Changes to verified pages that no probe saw.")),
      sources(gauge("sources", "Sources in the cluster.")),
      trigger_queue_depth(gauge("trigger_queue_depth", "Triggers waiting in memory.")),
      triggers(
          counters("triggers_total", "Triggers that ended.", {{"outcome", {"done", "failed", "abandoned"}}})),
      triggers_deferred(counters("triggers_deferred_total", "Triggers left in the database for later.",
                                 {{"reason", {"queue_full", "budget"}}})),

      renders(counters("renders_total", "Render results.",
                       {{"outcome", {"stored", "unchanged", "rejected", "failed", "held"}}})),
      incidents(gauge("incidents", "Incidents in the cluster that have not ended.")),
      render_seconds(histogram("render_seconds", "Time this node's renderer took for a target.", kRender)),
      renders_in_flight(gauge("renders_in_flight", "Targets this node is rendering.")),
      browser_restarts(counters("browser_restarts_total", "Replaced browsers.",
                                {{"reason", {"renders", "age", "memory", "hung", "crashed"}}})),
      browser_blocked(counters("browser_blocked_total", "Requests that pages were not allowed to make.",
                               {{"reason", {"type", "tracker", "private_address"}}})),
      lease_results_refused(
          counter("lease_results_refused_total", "Results with a wrong, expired or used lease.")),
      targets_retired(counter("targets_retired_total", "Unlisted targets that were deleted.")),
      paused(gauge("paused", "1 while rendering is paused for the cluster.")),

      store_requests(
          counters("store_requests_total", "Requests to the object store. `lost` found no object.",
                   {{"method", {"GET", "PUT", "DELETE"}}, {"outcome", {"done", "lost", "failed"}}})),
      bodies_moved(counter("bodies_moved_total", "Bodies that were moved to where `snapshots.store` says.")),

      batch_flush_size(
          histograms("batch_flush_size", "Jobs in a flush.", {kBatch}, {1, 10, 100, 1000, 10000})),
      batch_flush_seconds(histograms("batch_flush_seconds", "Time a flush took.", {kBatch}, kShort)),
      batch_refused(counters("batch_refused_total", "Jobs that found their batch full.", {kBatch})),
      polls(counters("polls_total", "Looks at the database for work.", {kRole})),
      poll_interval_seconds(gauges("poll_interval_seconds", "The present wait between polls.", {kRole})),
      leader(gauges("leader", "1 on the node that holds a singleton role.", {{"role", {"ingest", "probe"}}})),
      notifications_working(gauge("notifications_working", "1 if notifications reach this node.")),
      database_up(
          gauge("database_up", "1 if the last heartbeat reached PostgreSQL, and its disk is not full.")),
      database_errors(counter("database_errors_total", "Database calls that failed or found the pool full.")),
      database_pool_in_use(gauges("database_pool_in_use", "Database calls running or waiting.", {kPool})),
      database_pool_size(gauges("database_pool_size", "Connections in the pool.", {kPool})),
      event_loop_lag_seconds(histogram("event_loop_lag_seconds", "Lateness of a timer on the loop.", kShort)),
      reloads(counters("reloads_total", "Reloads of the settings.", {{"outcome", {"done", "failed"}}})) {}

}  // namespace prerenderd::metrics
