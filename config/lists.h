#pragma once

#include <functional>
#include <string>
#include <vector>

#include "config/value.h"

// The settings that are lists of tables: [[routes]], [[probe.rules]] and [[sites]].
namespace prerenderd::config {

using Complain = std::function<void(const std::string& key, int line, const std::string& problem)>;

// Each throws Unfit if the value is no list at all, and complains of everything else.
std::vector<Route> read_routes(const Value& list, const Complain& complain);
std::vector<Rule> read_rules(const Value& list, const Complain& complain,
                             std::string_view key = "probe.rules");
// Each site starts as a copy of `shared`.
std::vector<Settings> read_sites(const Value& list, const Settings& shared, const Complain& complain);

// Makes `whole` stand for all of its sites.
void join_sites(Settings& whole);

}  // namespace prerenderd::config
