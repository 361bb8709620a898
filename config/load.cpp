#include "config/load.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <optional>
#include <set>

#include "config/lists.h"
#include "config/table.h"
#include "scheduler/url/url.h"

namespace prerenderd::config {
namespace {

constexpr std::size_t kMaxFileBytes = 4UL << 20;
constexpr std::string_view kPrefix = "PRERENDERD_";

std::string read_file(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw Unfit(fmt::format("cannot be read: {}", std::strerror(errno)));
  if (std::filesystem::is_directory(path)) throw Unfit("is a folder");
  std::string text(kMaxFileBytes + 1, '\0');
  text.resize(file.read(text.data(), static_cast<std::streamsize>(text.size())).gcount());
  if (text.size() > kMaxFileBytes) throw Unfit("is larger than 4 MiB");
  return text;
}

std::vector<std::string_view> known_keys() {
  std::vector<std::string_view> keys{"routes", "probe.rules", "sites"};
  for (const Entry& entry : table()) keys.push_back(entry.key);
  return keys;
}

std::string variable_for(std::string_view key, std::string_view dot = "__") {
  std::string name(kPrefix);
  for (const unsigned char c : key)
    name += c == '.' ? std::string(dot) : std::string(1, static_cast<char>(std::toupper(c)));
  return name;
}

bool is_loopback(const Listen& listen) {
  return listen.address.starts_with("127.") || listen.address == "::1";
}

class Loader {
 public:
  Loaded load(const Inputs& inputs) {
    if (!inputs.file.empty()) read_document(inputs.file);
    for (const Entry& entry : table()) read_credential(inputs.environment, entry, entry.key, settings_);
    read_environment(inputs.environment);
    if (!inputs.site_url.empty()) read_site_url(inputs.site_url);
    for (const auto& assignment : inputs.overrides) read_override(assignment);
    read_aws_environment(inputs.environment);
    make_sites(inputs.environment);
    if (readable_) check_together(inputs.needs_site);

    Loaded loaded{std::move(settings_)};
    for (auto& [line, text] : errors_) loaded.errors.push_back(std::move(text));
    return loaded;
  }

 private:
  struct Place {
    std::string name;
    int line = 0;
  };

  void complain(const Place& place, const std::string& key, const std::string& problem) {
    std::string text = place.line > 0 ? fmt::format("{}:{}", place.name, place.line) : place.name;
    for (const auto& part : {key, problem}) text += part.empty() || text.empty() ? part : ": " + part;
    errors_.emplace(place.line > 0 ? place.line : INT32_MAX, std::move(text));
    unfit_.insert(key);
  }

  void set(const std::string& key, const Value& value, const std::string& from) {
    const Complain in_list = [&](const std::string& inner, int line, const std::string& problem) {
      complain({from, value.line > 0 ? line : 0}, inner, problem);
    };
    places_[key] = {from, value.line};
    try {
      if (const auto entry = std::ranges::find(table(), key, &Entry::key); entry != table().end()) {
        entry->kind.assign(settings_, value);
      } else if (key == "routes") {
        settings_.site.routes = read_routes(value, in_list);
      } else if (key == "probe.rules") {
        settings_.probe.rules = read_rules(value, in_list);
      } else if (key == "sites") {
        sites_ = value;
      } else if (value.type == Value::Type::table && (!value.children.empty() || is_section(key))) {
        for (const Value& child : value.children) set(key + "." + child.key, child, from);
      } else {
        throw Unfit(is_section(key) ? "must be a table" : "unknown key" + suggestion(key, known_keys()));
      }
    } catch (const Unfit& unfit) {
      complain(places_[key], key, unfit.what());
    }
  }

  static bool is_section(const std::string& key) {
    return std::ranges::any_of(table(), [&](const Entry& entry) { return entry.key.starts_with(key + "."); });
  }

  void read_document(const std::string& path) {
    try {
      for (const Value& value : parse_toml(read_file(path)).children) set(value.key, value, path);
      return;
    } catch (const SyntaxError& error) {
      complain({path, error.line}, "", fmt::format("not valid TOML in UTF-8: {}", error.what()));
    } catch (const Unfit& unfit) {
      complain({path}, "", unfit.what());
    }
    readable_ = false;
  }

  void read_credential(const std::map<std::string, std::string>& environment, const Entry& entry,
                       const std::string& key, Settings& into) {
    const auto folder = environment.find("CREDENTIALS_DIRECTORY");
    if (folder == environment.end() || !entry.kind.secret) return;
    const std::string path = folder->second + "/" + key;
    if (access(path.c_str(), F_OK) != 0) return;
    try {
      const Value value{.type = Value::Type::string, .text = read_file(path)};
      if (value.text.find_first_not_of("\r\n") == std::string::npos) return;
      places_[key] = {path};
      entry.kind.assign(into, value);
    } catch (const Unfit& unfit) {
      complain({path}, key, unfit.what());
    }
  }

  // Last, since each site copies whatever else was set.
  void make_sites(const std::map<std::string, std::string>& environment) {
    if (!sites_) {
      settings_.sites = {settings_};
      return;
    }
    // Shared among the sites, these would hand one site's secret or routes to another.
    for (const std::string key : {"site.origins", "site.api_origins", "site.secret", "site.connect_to",
                                  "site.indexnow_key", "sitemap.urls", "routes", "probe.rules"}) {
      if (places_.contains(key))
        complain(places_[key], key, "belongs to one site, so with [[sites]] it must be set there");
    }
    const Place place = places_["sites"];
    try {
      settings_.sites =
          read_sites(*sites_, settings_, [&](const std::string& key, int line, const std::string& problem) {
            complain({place.name, line}, key, problem);
            unfit_.insert("site.origins");
          });
    } catch (const Unfit& unfit) {
      complain(place, "sites", unfit.what());
      unfit_.insert("site.origins");
    }
    for (Settings& site : settings_.sites) {
      for (const Entry& entry : table()) {
        if (!entry.key.starts_with(kSitePrefix)) continue;
        read_credential(environment, entry,
                        fmt::format("sites.{}.{}", site.name, entry.key.substr(kSitePrefix.size())), site);
      }
    }
    join_sites(settings_);
  }

  void read_environment(const std::map<std::string, std::string>& environment) {
    std::map<std::string, std::string> keys;
    std::set<std::string> near_misses;
    for (const auto key : known_keys()) {
      keys.emplace(variable_for(key), key);
      near_misses.insert(variable_for(key, "_"));
    }
    std::vector<std::string_view> names;
    names.reserve(keys.size());
    for (const auto& [name, key] : keys) names.push_back(name);

    for (const auto& [name, text] : environment) {
      if (keys.contains(name)) {
        set(keys.at(name), {.text = text}, name);
      } else if (near_misses.contains(name) ||
                 (name.starts_with(kPrefix) && name.find("__") != std::string::npos)) {
        // Other names are left alone: Kubernetes sets PRERENDERD_PORT and more for a Service of that name.
        complain({name}, "", "unknown variable" + suggestion(name, names));
      }
    }
  }

  // These are set for other programs too, so they only fill gaps, and a wrong one matters only to a store.
  void read_aws_environment(const std::map<std::string, std::string>& environment) {
    const auto fill = [&](const std::string& key, const std::string& name) {
      const auto found = environment.find(name);
      if (found != environment.end() && !found->second.empty() && !places_.contains(key))
        set(key, {.text = found->second}, name);
    };
    // The three belong together. They are needed for PostgreSQL too, while bodies move back to it.
    if (!places_.contains("snapshots.access_key_id")) fill("snapshots.session_token", "AWS_SESSION_TOKEN");
    fill("snapshots.access_key_id", "AWS_ACCESS_KEY_ID");
    fill("snapshots.secret_access_key", "AWS_SECRET_ACCESS_KEY");
    if (settings_.snapshots.store.empty()) return;
    for (const char* name : {"AWS_REGION", "AWS_DEFAULT_REGION"}) fill("snapshots.region", name);
    for (const char* name : {"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"}) fill("snapshots.endpoint", name);
  }

  void read_site_url(const std::string& site_url) {
    try {
      const std::string origin(origin_of(Value{.text = site_url}.as_url()));
      places_["site.origins"] = {"the site URL"};
      if (!settings_.site.has_origin(origin))
        settings_.site.origins.insert(settings_.site.origins.begin(), origin);
    } catch (const Unfit& unfit) {
      complain({"the site URL"}, "site.origins", unfit.what());
    }
  }

  void read_override(const std::string& assignment) {
    const auto equals = assignment.find('=');
    if (equals == std::string::npos) return complain({"--set"}, "", "must be followed by KEY=VALUE");
    set(assignment.substr(0, equals), {.text = assignment.substr(equals + 1)}, "--set");
  }

  void check_together(bool needs_site) {
    const auto require = [&](bool holds, const std::string& key, const std::string& problem) {
      if (!holds && !unfit_.contains(key)) complain(places_[key], key, problem);
    };
    const Settings& s = settings_;
    require(!needs_site || !s.site.origins.empty(), "site.origins",
            "is required: set it, or give a site URL such as https://shop.example");
    require(!s.state_dir.empty(), "state_dir", "must not be empty");
    require(!s.render.devices.empty(), "render.devices", "must name at least one device");
    require(s.render.engine != Engine::http || !s.render.url.empty(), "render.url",
            R"(is required when render.engine is "http")");
    require(!s.has_role(Role::serve) || is_loopback(s.serve.listen) || !s.serve.token.empty(), "serve.listen",
            "is not a loopback address, so serve.token must be set");
    require(is_loopback(s.admin.listen) || !s.admin.token.empty(), "admin.listen",
            "is not a loopback address, so admin.token must be set");
    require(!s.has_role(Role::serve) || s.serve.listen.port == 0 || s.serve.listen != s.admin.listen,
            "admin.listen", "must differ from serve.listen");
    const std::string& signing = s.notify.webhook_secret.reveal();
    require(!signing.starts_with("whsec_") || Pattern("^whsec_[A-Za-z0-9+/]{2,}={0,2}$").matches(signing),
            "notify.webhook_secret", "starts with whsec_, so it must go on in base64");
    require(s.snapshots.store.empty() ||
                (!s.snapshots.access_key_id.empty() && !s.snapshots.secret_access_key.empty()),
            "snapshots.store",
            "needs snapshots.access_key_id and snapshots.secret_access_key, or AWS_ACCESS_KEY_ID and "
            "AWS_SECRET_ACCESS_KEY");
    require(s.poll.fast <= s.poll.idle, "poll.fast", "must not be longer than poll.idle");
  }

  Settings settings_ = default_settings();
  std::optional<Value> sites_;
  std::map<std::string, Place> places_;
  std::multimap<int, std::string> errors_;  // in the order of the file's lines
  std::set<std::string> unfit_;
  bool readable_ = true;
};

}  // namespace

std::map<std::string, std::string> process_environment() {
  std::map<std::string, std::string> variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const auto equals = text.find('=');
    if (equals != std::string_view::npos) variables.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  return variables;
}

Loaded load(const Inputs& inputs) {
  return Loader().load(inputs);
}

std::vector<std::string> keep_fixed(Settings& fresh, Settings running) {
  std::vector<std::string> differed;
  for (const Entry& entry : table()) {
    if (entry.on_reload != OnReload::restart || !entry.kind.copy(fresh, running)) continue;
    differed.push_back(entry.key);
    for (Settings& site : fresh.sites) entry.kind.copy(site, running);
  }
  return differed;
}

}  // namespace prerenderd::config
