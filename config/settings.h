#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "scheduler/base/time.h"
#include "scheduler/render/device.h"
#include "scheduler/source/rule.h"
#include "scheduler/target/body.h"
#include "scheduler/url/site.h"

namespace prerenderd::config {

// Has no conversion to text, so it cannot reach a log by accident.
class Secret {
 public:
  Secret() = default;
  explicit Secret(std::string value) : value_(std::move(value)) {}
  const std::string& reveal() const { return value_; }
  bool empty() const { return value_.empty(); }
  bool operator==(const Secret&) const = default;

 private:
  std::string value_;
};

struct Bytes {
  std::size_t count = 0;
  bool operator==(const Bytes&) const = default;
};

struct Listen {
  std::string address;  // numeric
  std::uint16_t port = 0;
  std::string url() const;
  bool operator==(const Listen&) const = default;
};

// Where to connect in place of a URL's own host.
struct Endpoint {
  std::string host;          // empty for none; an IPv6 address has no brackets
  std::uint16_t port = 0;    // zero keeps the URL's
  std::string text() const;  // "host:port", "[::1]:port" or "host:", or "" for none
  bool operator==(const Endpoint&) const = default;
};

enum class Role { ingest, probe, render, serve };
inline constexpr std::array<std::string_view, 4> kRoleNames{"ingest", "probe", "render", "serve"};
enum class LogFormat { text, json };
enum class LogLevel { debug, info, warning, error };
enum class Engine { chromium, http, none };
enum class ProbeOrder { value, sweep };
enum class FollowLinks { automatic, always, never };
enum class OnMiss { wait, origin };
enum class Decode { automatic, always, never };

// Defaults, bounds and help are in table.cpp. Each of `sites` is the settings as that site alone would have
// them. The whole has the origins and rules of them all.
struct Settings {
  std::string state_dir;
  std::vector<Role> roles;
  Duration stop_timeout{};

  struct {
    LogFormat format{};
    LogLevel level{};
  } log;

  struct {
    Secret url;
    std::string programs;
    int connections = 0;
    int serve_connections = 0;
  } database;

  struct {
    std::string store;  // "BUCKET/PREFIX"; empty for PostgreSQL
    std::string endpoint;
    std::string region;
    Secret access_key_id;
    Secret secret_access_key;
    Secret session_token;
    Duration keep_unused{};
  } snapshots;

  Site site;                             // site.origins and [[routes]]
  std::vector<std::string> api_origins;  // site.api_origins
  std::string secret_header;             // site.secret_header, in lower case
  Secret secret;                         // site.secret
  std::string language;                  // site.language
  std::string timezone;                  // site.timezone
  Endpoint connect_to;                   // site.connect_to
  Secret indexnow_key;                   // site.indexnow_key
  SiteId id{};
  std::string name = "default";
  std::vector<Settings> sites;  // at least one, except within one

  struct {
    std::vector<std::string> urls;
    Duration interval{};
    Duration timeout{};
    Duration hold{};
    FollowLinks follow_links{};
    struct {
      Duration window{};
      int max_per_walk = 0;
    } new_targets;
  } sitemap;

  struct {
    Engine engine{};
    std::string url;
    Secret token;
    std::vector<Device> devices;
    Duration interval{};
    Duration verified_interval{};
    int concurrency = 0;
    Duration timeout{};
    Duration lease{};
    double warm_rate = 0;
    Duration retire_after{};
    Duration hold{};
    std::string browser;
    bool sandbox = true;
    Duration quiet{};
    std::vector<std::string> block;  // of image, media, font, tracker
    Bytes asset_cache;
    Bytes memory;
    struct {
      int renders = 0;
      Duration age{};
      Bytes memory;
    } recycle;
  } render;

  struct {
    Duration interval{};
    Duration timeout{};
    double rate_per_second = 0;
    int concurrency = 0;
    bool learn = true;
    std::vector<Pattern> reads;
    bool other_origins = true;
    ProbeOrder order{};
    bool dry_run = false;
    struct {
      double rate_per_second = 0;
      int concurrency = 0;
      int max_pending = 0;
      int max_per_pass = 0;
    } trigger;
    struct {
      Duration interval{};
      int count = 0;
      double threshold = 0;
      Duration hold_off{};
    } canary;
    std::vector<Rule> rules;
  } probe;

  struct {
    Listen listen;
    Secret token;
    OnMiss on_miss{};
    Duration wait{};
    double check_above = 0;
    Bytes memory;
    Decode decode{};
    Duration origin_timeout{};
    Duration idle_timeout{};
    int max_connections = 0;
    struct {
      double rate_per_second = 0;
      int max = 0;
      Duration expire_after{};
    } discovered;
  } serve;

  struct {
    Listen listen;
    Secret token;
  } admin;

  struct Slots {
    int lookups = 0;
    int misses = 0;
  };
  struct {
    std::array<Slots, 4> slots;  // crawler, human, operator, worker
    int max_waiters = 0;
    Duration timeout{};
  } admission;

  struct {
    Duration fast{};
    Duration idle{};
  } poll;

  struct {
    std::string indexnow_url;
    std::string webhook_url;
    Secret webhook_secret;
    Duration interval{};
  } notify;

  // The site that has the origin of a normalised URL, if any does.
  const Settings* site_of(std::string_view url) const;
  // That site, or else the whole, which has no secret of any site's.
  const Settings& site_for(std::string_view url) const;
  std::vector<SiteId> site_ids() const;
  // Where bodies belong; nothing for PostgreSQL.
  std::optional<ObjectStore> object_store() const;
  bool has_role(Role role) const;
  // The routine interval of the page at a normalised URL: its route's, or else render.interval.
  Duration interval_for(std::string_view url) const;
  // site.origins, site.api_origins and the origins that rules name.
  std::vector<std::string> probed_origins() const;
  // Where a sitemap may be even if the address is private.
  std::set<std::string> sitemap_origins() const;
  // The loop guard and the secret header for a normalised URL on site.origins; for any other, none.
  Headers origin_headers(std::string_view url) const;
  // site.language and its parent language, as navigator.languages lists them: "de-CH,de".
  std::string languages() const;
  // The Accept-Language header that renders send, for probes to send too: "de-CH,de;q=0.9".
  std::string accept_language() const;
};

// The cores that this process may use: those it may run on, or fewer if a cgroup above it has a CPU quota.
// The arguments are where the kernel shows those.
double usable_cores(const std::filesystem::path& membership = "/proc/self/cgroup",
                    const std::filesystem::path& cgroups = "/sys/fs/cgroup");

// Every default, with no origin.
Settings default_settings();

}  // namespace prerenderd::config
