#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "scheduler/base/ids.h"
#include "scheduler/source/rule.h"
#include "scheduler/source/source.h"

namespace prerenderd {

// The first rule that matches the path of a normalised URL, or null.
const Rule* rule_for(std::span<const Rule> rules, std::string_view url);

// Nothing if the rule does not match the page, or what it captured cannot be sent as text.
std::optional<SourceRequest> request_for(const Rule& rule, std::string_view page_url);
// The rule's own, and a content type for its body.
Headers rule_headers(const Rule& rule);
SourceId source_id(const Rule& rule, const SourceRequest& request);

// Differs whenever an edit may change what is extracted. Rotating a header's secret is no such edit.
std::int64_t rule_hash(const Rule& rule);
// Why the rule cannot work, for the operator.
std::optional<std::string> rule_problem(const Rule& rule);

// Nothing for a failed probe: an undeclared bad status, an unreadable body, or every field missing.
std::optional<Fields> extract(const Rule& rule, const Answer& answer);

// The source that a rule gives the page at `url`, if one matches.
std::optional<SourceIdentity> rule_source(std::span<const Rule> rules, std::string_view url);

std::optional<Reading> read_by_rule(const Rule& rule, const Answer& answer, const Headers& headers);

}  // namespace prerenderd
