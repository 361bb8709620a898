#pragma once

#include "scheduler/target/target.h"
#include "storage/fan_out.h"

namespace prerenderd::storage {

// Rows of `sources`, and the transaction of probes. Every transaction locks sources before targets, and each
// in the order of their ids.

// Inserts those that are missing, unread and due in the next pass, and keeps their credentials as the newest.
void create_sources(Connection& connection, SiteId site, std::span<const SourceIdentity* const> sources);

Sources lock_sources(Connection& connection, std::span<const SourceId> ids);

// Writes what differs.
void save_sources(Connection& connection, const Sources& before, const Sources& after);

// The request that the columns `method, url, body, headers` hold, and the credentials in `secret`.
SourceRequest request_in(const Row& row, int first);
Credentials credentials_in(const Row& row, int column);

struct ProbeRecord {
  SourceId source{};
  Probe probe;
  Duration age{};  // since it was sent; sets probe.sent_at by the database's clock
  // Gives the source's next due time, for a probe that takes the place of a pass's.
  std::function<WallTime(const Source& before, const Source& after, WallTime now)> reschedule;
};

struct RecordedProbes {
  std::vector<ProbeOutcome> outcomes;  // in the order given
  FanOut fan_out;
  std::vector<SourceId> to_renew;
  bool urgent = false;  // a source needs another probe soon
};

// Stores the answers and marks the changed sources' targets outdated, in one transaction.
RecordedProbes record_probes(Connection& connection, std::vector<ProbeRecord> probes, bool dry_run,
                             Duration verified_interval);

// A rule gives a target its source before any render has.
struct RuleSource {
  TargetId target{};
  std::optional<SourceIdentity> source;  // nothing: no rule matches the target
};

// A target whose rule's source is replaced keeps the routine interval until its next render.
void set_rule_sources(Connection& connection, SiteId site, std::span<const RuleSource> wanted,
                      Duration verified_interval);

// The same for some targets from the id `from` on. Gives where to go on, or nothing at the end.
std::optional<TargetId> apply_rules(Connection& connection, const std::vector<Rule>& rules, TargetId from,
                                    Duration verified_interval);

// Ties the baseline of a rule's source that was probed both before and after the target's render, with no
// change between. Gives the target if that verifies it.
std::vector<TargetId> tie_baseline(Connection& connection, TargetId target, SourceId source,
                                   Duration verified_interval);

}  // namespace prerenderd::storage
