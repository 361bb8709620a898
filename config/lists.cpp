#include "config/lists.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "config/table.h"
#include "scheduler/base/text.h"
#include "scheduler/source/rule_source.h"

namespace prerenderd::config {
namespace {

constexpr std::size_t kMaxSites = 1000;

using Readers = std::map<std::string_view, std::function<void(const Value&)>>;

// True if there was nothing to complain of.
bool read_table(const Value& table, const std::string& name, const Readers& readers,
                std::set<std::string> required, const Complain& complain) {
  bool clean = true;
  const auto fault = [&](const std::string& key, int line, const std::string& problem) {
    complain(fmt::format("{}.{}", name, key), line, problem);
    clean = false;
  };
  std::vector<std::string_view> known;
  for (const auto& [key, reader] : readers) known.push_back(key);
  for (const Value& member : table.as_table()) {
    required.erase(member.key);
    try {
      if (!readers.contains(member.key)) throw Unfit("unknown key" + suggestion(member.key, known));
      readers.at(member.key)(member);
    } catch (const Unfit& unfit) {
      fault(member.key, member.line, unfit.what());
    }
  }
  for (const auto& key : required) fault(key, table.line, "is required");
  return clean;
}

std::vector<Value> tables_of(const Value& list) {
  if (list.type == Value::Type::table)
    throw Unfit("is a list of tables: write its heading in [[two brackets]]");
  return list.as_list();
}

Headers read_headers(const Value& table) {
  Headers headers;
  for (const Value& member : table.as_table()) {
    std::string name = member.key;
    std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
    if (!Pattern("^[a-z0-9_-]+$").matches(name) || Pattern(R"([\x00-\x1f])").matches(member.as_string())) {
      throw Unfit("must map header names to one-line values");
    }
    headers.emplace_back(name, member.as_string());
  }
  return headers;
}

std::map<int, std::string> read_statuses(const Value& table) {
  std::map<int, std::string> statuses;
  for (const Value& member : table.as_table()) {
    if (!Pattern(R"(^[2-5]\d\d$)").matches(member.key)) throw Unfit(R"(must look like { 410 = "sold out" })");
    statuses[std::stoi(member.key)] = member.as_string();
  }
  return statuses;
}

}  // namespace

std::vector<Route> read_routes(const Value& list, const Complain& complain) {
  std::vector<Route> routes;
  for (const Value& table : tables_of(list)) {
    Route& route = routes.emplace_back();
    const Readers readers{
        {"path", [&](const Value& value) { route.path = value.as_pattern(); }},
        {"interval",
         [&](const Value& value) {
           route.interval = value.as_duration();
           if (*route.interval < 1s || *route.interval > std::chrono::days(3650))
             throw Unfit("must be from 1s to 3650d");
         }},
        {"wait_for", [&](const Value& value) { route.wait_for = value.as_string(); }},
        {"exclude", [&](const Value& value) { route.exclude = value.as_boolean(); }},
        {"keep_params",
         [&](const Value& value) {
           route.keep_params.emplace();
           for (const Value& item : value.as_list()) route.keep_params->push_back(item.as_string());
         }},
    };
    read_table(table, fmt::format("routes[{}]", routes.size()), readers, {"path"}, complain);
  }
  return routes;
}

std::vector<Rule> read_rules(const Value& list, const Complain& complain, std::string_view key) {
  std::vector<Rule> rules;
  std::set<std::string> names;
  for (const Value& table : tables_of(list)) {
    Rule& rule = rules.emplace_back();
    const Readers readers{
        {"name",
         [&](const Value& value) {
           rule.name = value.as_string();
           if (rule.name.empty() || !names.insert(rule.name).second)
             throw Unfit("must be unique and not empty");
         }},
        {"path", [&](const Value& value) { rule.path = value.as_pattern(); }},
        {"source",
         [&](const Value& value) {
           rule.source = static_cast<Rule::Source>(value.as_choice({"json", "jsonld", "text"}));
         }},
        {"url", [&](const Value& value) { rule.url = value.as_string(); }},
        {"method",
         [&](const Value& value) { rule.method = value.as_choice({"GET", "POST"}) == 0 ? "GET" : "POST"; }},
        {"body", [&](const Value& value) { rule.body = value.as_string(); }},
        {"headers", [&](const Value& value) { rule.headers = read_headers(value); }},
        {"xpath", [&](const Value& value) { rule.xpath = value.as_string(); }},
        {"statuses", [&](const Value& value) { rule.statuses = read_statuses(value); }},
        {"fields",
         [&](const Value& value) {
           for (const Value& field : value.as_table()) rule.fields[field.key] = field.as_string();
         }},
    };
    const std::string name = fmt::format("{}[{}]", key, rules.size());
    if (!read_table(table, name, readers, {"name", "path"}, complain)) continue;
    if (const auto problem = rule_problem(rule)) complain(name, table.line, *problem);
  }
  return rules;
}

std::vector<Settings> read_sites(const Value& list, const Settings& shared, const Complain& complain) {
  const std::vector<Value> tables = tables_of(list);
  if (tables.size() > kMaxSites) throw Unfit(fmt::format("must not have more than {} sites", kMaxSites));
  std::vector<Settings> sites;
  std::set<std::string> names;
  std::map<std::string, std::string> owners;
  for (const Value& site_table : tables) {
    Settings& site = sites.emplace_back(shared);
    const std::string label = fmt::format("sites[{}]", sites.size());
    const Complain within = [&](const std::string& key, int line, const std::string& problem) {
      complain(fmt::format("{}.{}", label, key), line, problem);
    };
    Readers readers{
        {"name",
         [&](const Value& value) {
           site.name = value.as_string();
           // It becomes part of a file's name, a label and a command line.
           if (!Pattern("^[a-z0-9][a-z0-9._-]{0,62}$").matches(site.name))
             throw Unfit("must be up to 63 small letters, digits, dots, dashes or underscores");
           if (!names.insert(site.name).second) throw Unfit("must be unique");
         }},
        {"routes", [&](const Value& value) { site.site.routes = read_routes(value, within); }},
        {"rules", [&](const Value& value) { site.probe.rules = read_rules(value, within, "rules"); }},
    };
    for (const Entry& entry : table()) {
      const auto assign = [&](const Value& value) { entry.kind.assign(site, value); };
      if (entry.key.starts_with(kSitePrefix))
        readers.emplace(std::string_view(entry.key).substr(kSitePrefix.size()), assign);
      if (entry.key == "sitemap.urls") readers.emplace("sitemaps", assign);
    }
    if (!read_table(site_table, label, readers, {"name", "origins"}, complain)) continue;

    if (site.site.origins.empty()) within("origins", site_table.line, "must not be empty");
    for (const std::string& origin : site.site.origins) {
      if (const auto [owner, first] = owners.emplace(origin, site.name); !first)
        within("origins", site_table.line,
               fmt::format("{} already belongs to the site {}", origin, owner->second));
    }
    // The site that [site] describes is called "default", and keeps what it has stored under that name.
    const bool is_default = site.name == shared.name;
    site.id = site.site.id = is_default ? SiteId{} : SiteId{stable_hash(site.name)};
    for (Rule& rule : site.probe.rules) {
      rule.origins = site.site.origins;
      if (!is_default) rule.name = fmt::format("{}/{}", site.name, rule.name);
    }
  }
  return sites;
}

void join_sites(Settings& whole) {
  for (const Settings& one : whole.sites) {
    const auto part = std::make_shared<const Site>(one.site);
    for (const std::string& origin : one.site.origins) whole.site.parts.emplace(origin, part);
    std::ranges::copy(one.site.origins, std::back_inserter(whole.site.origins));
    std::ranges::copy(one.api_origins, std::back_inserter(whole.api_origins));
    std::ranges::copy(one.probe.rules, std::back_inserter(whole.probe.rules));
  }
}

}  // namespace prerenderd::config
