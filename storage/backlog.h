#pragma once

#include "storage/fan_out.h"

namespace prerenderd::storage {

// The backlog: targets that wait for a trigger. A change stays there until its trigger succeeds.

// Takes targets out of the backlog and makes them due, as one statement. Gives how many still needed it.
// With `budgeted`, they are counted against the pass.
std::size_t trigger(Connection& connection, std::span<const TargetId> targets, bool budgeted);

struct DrainWork {
  bool fan_outs = false;
  bool invalidations = false;
  bool backlog = false;
  bool distrust = false;
  bool released = false;
};

// One cheap look, which is all that an idle drain does.
DrainWork find_drain_work(Connection& connection);

// The heads of the sites' backlogs, most requested first. Among several sites, each target has one over its
// place in its own site as its demand, so that the trigger queue takes from all in turn.
std::vector<Detection> read_backlog(Connection& connection, std::span<const SiteId> sites, std::size_t each);

// Budgeted triggers since the present pass began.
int triggered_in_pass(Connection& connection);

// A sitemap says that these pages changed. Their sources are probed next, and a page with none joins
// the backlog. Nothing is marked outdated on a hint alone.
void hint_targets(Connection& connection, std::span<const TargetId> targets);

// Adds some of the held pages whose incident has ended, or that were accepted. Gives those.
std::vector<TargetId> feed_released(Connection& connection);

}  // namespace prerenderd::storage
