#pragma once

#include <array>

#include "metrics/registry.h"

namespace prerenderd::metrics {

// The values of the `crawler` label, and of `state`.
inline constexpr auto kCrawlerNames =
    std::to_array({"google", "bing", "yandex", "baidu", "duckduckgo", "apple", "openai", "anthropic",
                   "perplexity", "meta", "amazon", "bytedance", "commoncrawl", "social", "other"});
inline constexpr auto kTargetStates =
    std::to_array({"all", "listed", "rendered", "verified", "outdated", "failing", "held"});

// Every metric of the daemon. Names get the prefix `prerenderd_`. The definitions are in catalogue.cpp.
struct Catalogue : Registry {
  Catalogue();

  Family<Counter> serve_requests;
  Family<Counter> crawler_requests;
  Family<Counter> serve_refusals;
  Family<Counter> memory_lookups;
  Gauge& memory_bytes;
  Histogram& miss_seconds;
  Family<Counter> checks;
  Family<Counter> discovered;

  Family<Counter> admission_shed;
  Family<Gauge> admission_slots_in_use;
  Family<Histogram> admission_wait_seconds;
  Family<Gauge> http_connections;
  Family<Counter> http_refusals;

  Histogram& detection_to_snapshot_seconds;
  Family<Gauge> targets;
  Family<Gauge> backlog;
  Family<Gauge> backlog_oldest_seconds;
  Counter& renders_saved;

  BySite<Gauge> site_targets;
  BySite<Gauge> site_backlog;
  BySite<Gauge> site_backlog_oldest_seconds;
  BySite<Counter> site_crawls;

  Family<Counter> announcements;
  Histogram& change_to_fetch_seconds;

  Family<Counter> sitemap_walks;
  Counter& sitemap_created;
  Counter& sitemap_created_soon;
  Counter& sitemap_unlisted;
  Family<Counter> sitemap_skipped;
  Family<Counter> sitemap_hints;
  Gauge& sitemap_held;
  Gauge& sitemap_last_walk_seconds;

  Family<Counter> probes;
  Counter& probe_passes;
  Gauge& probe_last_pass_seconds;
  Counter& probe_pushbacks;
  Counter& probes_skipped;
  Counter& canary_trips;
  Counter& missed_changes;
  Gauge& sources;
  Gauge& trigger_queue_depth;
  Family<Counter> triggers;
  Family<Counter> triggers_deferred;

  Family<Counter> renders;
  Gauge& incidents;
  Histogram& render_seconds;
  Gauge& renders_in_flight;
  Family<Counter> browser_restarts;
  Family<Counter> browser_blocked;
  Counter& lease_results_refused;
  Counter& targets_retired;
  Gauge& paused;

  Family<Counter> store_requests;
  Counter& bodies_moved;

  Family<Histogram> batch_flush_size;
  Family<Histogram> batch_flush_seconds;
  Family<Counter> batch_refused;
  Family<Counter> polls;
  Family<Gauge> poll_interval_seconds;
  Family<Gauge> leader;
  Gauge& notifications_working;
  Gauge& database_up;
  Counter& database_errors;
  Family<Gauge> database_pool_in_use;
  Family<Gauge> database_pool_size;
  Histogram& event_loop_lag_seconds;
  Family<Counter> reloads;
};

}  // namespace prerenderd::metrics
