#include "scheduler/serve/proxy_config.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <map>
#include <stdexcept>

#include "scheduler/base/pattern.h"
#include "scheduler/serve/agent.h"

namespace prerenderd {
namespace {

struct Template {
  std::string_view proxy;
  std::string_view file;
  std::string_view text;
};

// clang-format off
constexpr std::array kTemplates{
    Template{"nginx", "prerenderd-http.conf",
#include "embedded/deploy/proxies/prerenderd-http.conf.inc"
    },
    Template{"nginx", "prerenderd-server.conf",
#include "embedded/deploy/proxies/prerenderd-server.conf.inc"
    },
    Template{"nginx", "prerenderd-location.conf",
#include "embedded/deploy/proxies/prerenderd-location.conf.inc"
    },
    Template{"caddy", "prerenderd.caddy",
#include "embedded/deploy/proxies/prerenderd.caddy.inc"
    },
    Template{"haproxy", "prerenderd-haproxy.cfg",
#include "embedded/deploy/proxies/prerenderd-haproxy.cfg.inc"
    },
    Template{"apache", "prerenderd-apache.conf",
#include "embedded/deploy/proxies/prerenderd-apache.conf.inc"
    },
    Template{"traefik", "prerenderd-traefik.yml",
#include "embedded/deploy/proxies/prerenderd-traefik.yml.inc"
    },
    Template{"worker", "prerenderd-worker.mjs",
#include "embedded/deploy/proxies/prerenderd-worker.mjs.inc"
    },
};
// clang-format on

// The web server sends these itself, whoever asks.
constexpr std::string_view kFiles =
    "[.](js|mjs|css|map|json|xml|txt|rss|atom|webmanifest|wasm|csv|md|png|jpe?g|gif|webp|avif|svg|ico|bmp|"
    "tiff?|woff2?|ttf|otf|eot|mp[34]|m4[av]|webm|mov|avi|ogg|wav|pdf|docx?|xlsx?|pptx?|zip|gz|tar|rar|7z|dmg|"
    "exe|iso)$";

using Values = std::map<std::string, std::string, std::less<>>;
using Lists = std::map<std::string, std::vector<Values>, std::less<>>;

// A proxy goes by Host, since TLS may have ended before it. Of two origins with one host, https is taken.
std::vector<Values> origin_values(const std::vector<std::string>& origins) {
  std::map<std::string, std::string> by_host;
  for (const std::string& origin : origins) {
    std::string& taken = by_host[origin.substr(origin.find("//") + 2)];
    if (!taken.starts_with("https:")) taken = origin;
  }
  std::vector<Values> list;
  list.reserve(by_host.size());
  for (const auto& [host, origin] : by_host) {
    list.push_back({{"ORIGIN", origin},
                    {"HOST", host},
                    {"HOST_NAME", host.ends_with(']') ? host : host.substr(0, host.rfind(':'))},
                    {"TLS", origin.starts_with("https:") ? "tls: {}" : "# no TLS"},
                    {"NUMBER", std::to_string(list.size() + 1)}});
  }
  return list;
}

// Replaces each @NAME@ by its value. The lines between one with "@EACH list@" and one with "@END@" are
// written once for each of the list's items, which adds its values. Values come from normalised origins,
// numeric addresses and this program, so none holds a character that needs quoting.
std::string expand(std::string_view text, const Values& values, const Lists& lists) {
  static const Pattern kMark(R"((?m)^.*@EACH (\w+)@.*\n((?s:.*?))^.*@END@.*\n|@([A-Z_]+)@)");
  std::string out;
  while (const auto mark = kMark.find(text)) {
    const std::vector<std::string> parts = kMark.captures(*mark).value();
    out.append(text.begin(), mark->begin());
    text = {mark->end(), text.end()};
    if (parts[1].empty()) {
      out += values.at(parts[3]);
      continue;
    }
    for (Values item : lists.at(parts[1])) {
      item.insert(values.begin(), values.end());
      out += expand(parts[2], item, lists);
    }
  }
  return out.append(text);
}

}  // namespace

std::vector<std::string> proxy_names() {
  std::vector<std::string> names;
  for (const Template& each : kTemplates) {
    if (names.empty() || names.back() != each.proxy) names.emplace_back(each.proxy);
  }
  return names;
}

std::vector<ProxyFile> proxy_config(std::string_view proxy, const ProxyFacts& facts) {
  // nginx can do without, so that its files can be shipped ready for any site.
  if (facts.origins.empty() && proxy != "nginx")
    throw std::invalid_argument("this proxy needs the site's origins: give --config or the site's URL");

  const auto seconds = [](Duration time) {
    return std::to_string(std::max(1s, std::chrono::floor<std::chrono::seconds>(time)).count());
  };
  const std::vector<std::string> crawlers = crawler_patterns();
  const Values values{{"DAEMON", facts.daemon},
                      {"TOKEN", "REPLACE_WITH_SERVE_TOKEN"},
                      {"READ_SECONDS", seconds(facts.longest_answer + 10s)},
                      {"IDLE_SECONDS", seconds(facts.idle_timeout * 4 / 5)},
                      {"FILES", std::string(kFiles)},
                      {"ALL_CRAWLERS", fmt::to_string(fmt::join(crawlers, "|"))},
                      {"OTHER_ORIGIN", facts.origins.empty() ? "$scheme://$http_host" : ""}};
  Lists lists{{"origin", origin_values(facts.origins)}};
  for (const std::string& pattern : crawlers) lists["crawlers"].push_back({{"CRAWLERS", pattern}});

  std::vector<ProxyFile> files;
  for (const Template& each : kTemplates) {
    if (each.proxy == proxy) files.push_back({each.file, expand(each.text, values, lists)});
  }
  if (files.empty()) throw std::invalid_argument(fmt::format("there is no configuration for {}", proxy));
  return files;
}

}  // namespace prerenderd
