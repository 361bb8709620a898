#include "config/table.h"

#include "config/kinds.h"

namespace prerenderd::config {
namespace {

#define AT(member) ([](Settings& settings) -> auto& { return settings.member; })

Kind listen(const Field<Listen>& field) {
  return kind<Listen>(field, "address:port", &Value::as_listen);
}

Kind database_url(const Field<Secret>& field) {
  return kind<Secret>(field, "secret", [](const Value& value) {
    Secret url = read_secret(value);
    if (!Pattern(R"(^(postgres(ql)?://|\s*\w+\s*=|$))").matches(url.reveal())) {
      throw Unfit("must start with postgresql://, or be a libpq connection string");
    }
    // libpq would take a part of the password for the host or port, and quote that in its errors.
    if (Pattern("^postgres(ql)?://([^/@]*[/@])[^?]*@").matches(url.reveal())) {
      throw Unfit("has a / or @ in its user or password: write them as %2F and %40");
    }
    return url;
  });
}

Kind header_name(const Field<std::string>& field) {
  return kind<std::string>(field, "header name", [](const Value& value) {
    std::string name = value.as_string();
    if (!Pattern("^[A-Za-z0-9_-]+$").matches(name)) throw Unfit("must be a header's name");
    std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
    return name;
  });
}

Kind spelled(const Field<std::string>& field, const std::string& accepts, const std::string& expression) {
  return kind<std::string>(field, accepts, [accepts, expression](const Value& value) {
    if (!Pattern(expression).matches(value.as_string())) throw Unfit("must be a " + accepts);
    return value.as_string();
  });
}

Kind endpoint(const Field<Endpoint>& field) {
  return kind<Endpoint>(field, "host or host:port", [](const Value& value) {
    const auto parts = Pattern(R"(^(?:\[([0-9a-fA-F:.]+)\]|([A-Za-z0-9._-]+))(?::([1-9][0-9]{0,4}))?$)")
                           .captures(value.as_string());
    const int port = parts && !parts->at(3).empty() ? std::stoi(parts->at(3)) : 0;
    if (!parts || port > UINT16_MAX)
      throw Unfit(R"(must look like "10.0.0.5:8080" or "web.internal", with no scheme)");
    return Endpoint{parts->at(1) + parts->at(2), static_cast<std::uint16_t>(port)};
  });
}

Kind indexnow_key(const Field<Secret>& field) {
  return kind<Secret>(field, "secret", [](const Value& value) {
    Secret key = read_secret(value);
    if (!Pattern("^([A-Za-z0-9-]{8,128})?$").matches(key.reveal()))
      throw Unfit("must be 8 to 128 letters, digits or dashes");
    return key;
  });
}

Kind store(const Field<std::string>& field) {
  return kind<std::string>(field, "postgresql, or s3://BUCKET/PREFIX", [](const Value& value) {
    if (Pattern("^postgres(ql)?$").matches(value.as_string())) return std::string();
    const auto parts =
        Pattern(R"(^s3://([a-z0-9][\w.-]{2,62}(?:/[\w-][\w.-]*)*)/?$)").captures(value.as_string());
    if (!parts) {
      throw Unfit(R"(must be "postgresql" or look like "s3://bucket/prefix", with only letters, digits, )"
                  "dots, dashes and underscores in each part");
    }
    return parts->at(1);
  });
}

// clang-format off
std::vector<Entry> entries() {
  using enum OnReload;
  return {
    {"state_dir", "", text(AT(state_dir), "path"), restart,
     "Private cluster and browser profiles. By default `$STATE_DIRECTORY`, else `prerenderd` in `$XDG_STATE_HOME` or `~/.local/state`. For root, `/var/lib/prerenderd`."},
    {"roles", "ingest,probe,render,serve", choices<Role>(AT(roles), {kRoleNames.begin(), kRoleNames.end()}), restart, "What this node does."},
    {"stop_timeout", "25s", duration(AT(stop_timeout), "0s", "10m"), applied, "How long work in flight may take after SIGTERM."},
    {"log.format", "text", choice<LogFormat>(AT(log.format), {"text", "json"}), restart, "One line per event on standard error."},
    {"log.level", "info", choice<LogLevel>(AT(log.level), {"debug", "info", "warning", "error"}), applied, "The least severe level that is logged."},

    {"database.url", "", database_url(AT(database.url)), restart, "A libpq URL or connection string for PostgreSQL 15 or later. Without it the daemon runs a private cluster."},
    {"database.programs", "", text(AT(database.programs), "path"), restart, "The folder with `initdb` and `postgres` for the private cluster. Found by itself by default."},
    {"database.connections", "4", integer(AT(database.connections), 2, 64), restart, "Connections for background work. A node opens two more, for heartbeats and notifications."},
    {"database.serve_connections", "4", integer(AT(database.serve_connections), 1, 64), restart, "Connections kept for crawler requests."},

    {"snapshots.store", "postgresql", store(AT(snapshots.store)), applied, "Where the bodies of snapshots are kept. After a change they are moved in the background."},
    {"snapshots.endpoint", "", kind<std::string>(AT(snapshots.endpoint), "origin", &Value::as_origin), applied, "The S3-compatible server. By default `$AWS_ENDPOINT_URL_S3`, `$AWS_ENDPOINT_URL`, else Amazon's for the region."},
    {"snapshots.region", "us-east-1", spelled(AT(snapshots.region), "region name", "^[A-Za-z0-9_-]+$"), applied, "Also read from `$AWS_REGION` and `$AWS_DEFAULT_REGION`."},
    {"snapshots.access_key_id", "", secret(AT(snapshots.access_key_id)), applied, "By default `$AWS_ACCESS_KEY_ID`."},
    {"snapshots.secret_access_key", "", secret(AT(snapshots.secret_access_key)), applied, "By default `$AWS_SECRET_ACCESS_KEY`."},
    {"snapshots.session_token", "", secret(AT(snapshots.session_token)), applied, "For temporary keys. By default `$AWS_SESSION_TOKEN`."},
    {"snapshots.keep_unused", "7d", duration(AT(snapshots.keep_unused), "1h", "3650d"), applied, "An object is deleted when no snapshot has had it for this long."},

    {"site.origins", "", list<std::string>(AT(site.origins), "origins", &Value::as_origin), applied, "Origins whose pages are rendered and served. Required, unless a site URL or `[[sites]]` is given."},
    {"site.api_origins", "", list<std::string>(AT(api_origins), "origins", &Value::as_origin), applied, "Further origins that may be probed."},
    {"site.secret", "", secret(AT(secret)), applied, "Sent with every request to `site.origins`, for example to pass a firewall."},
    {"site.secret_header", "X-Prerenderd-Secret", header_name(AT(secret_header)), applied, "The header that carries `site.secret`."},
    {"site.language", "en-US", spelled(AT(language), "language tag", "^[a-z]{2,3}(-[A-Za-z0-9]{2,8})*$"), applied, "The browser's language, and the `Accept-Language` of renders and probes."},
    {"site.timezone", "UTC", spelled(AT(timezone), "time zone name", "^[A-Z][A-Za-z0-9_+-]*(/[A-Za-z0-9_+-]+)*$"), applied, "The browser's time zone, such as `Europe/Berlin`."},
    {"site.connect_to", "", endpoint(AT(connect_to)), applied, "An internal address at which to reach `site.origins`. `Host`, TLS and URLs keep the public name."},
    {"site.indexnow_key", "", indexnow_key(AT(indexnow_key)), applied, "With it, pages whose content changed are announced through IndexNow."},

    {"sitemap.urls", "", list<std::string>(AT(sitemap.urls), "URLs", &Value::as_url), applied, "By default those in `robots.txt`, else `/sitemap.xml`."},
    {"sitemap.interval", "15m", duration(AT(sitemap.interval), "0s", "365d"), applied, "Shortest time between routine walks. With `0s`, only the first walk and requested ones run."},
    {"sitemap.timeout", "2m", duration(AT(sitemap.timeout), "100ms", "1h"), applied, "Longest download of one sitemap."},
    {"sitemap.hold", "24h", duration(AT(sitemap.hold), "0s", "365d"), applied, "How long a sitemap's loss of more than half its URLs must last before it is believed."},
    {"sitemap.follow_links", "auto", choice<FollowLinks>(AT(sitemap.follow_links), {"auto", "always", "never"}), applied, "Whether links in snapshots become targets. `auto` follows them on a site with no sitemap."},
    {"sitemap.new_targets.window", "15m", duration(AT(sitemap.new_targets.window), "0s", "365d"), applied, "New targets get their first render within this span. `0s` turns the fast path off."},
    {"sitemap.new_targets.max_per_walk", "5000", integer(AT(sitemap.new_targets.max_per_walk), 0, 1'000'000'000), applied, "Most targets on the fast path in one walk, and in one window."},

    {"render.engine", "chromium", choice<Engine>(AT(render.engine), {"chromium", "http", "none"}), restart, "`http` asks the renderer at `render.url`. `none` leaves rendering to outside workers."},
    {"render.url", "", kind<std::string>(AT(render.url), "URL", &Value::as_url), restart, "A renderer that speaks the Prerender protocol."},
    {"render.token", "", secret(AT(render.token)), applied, "Sent to `render.url` as `X-Prerender-Token`."},
    {"render.devices", "desktop", choices<Device>(AT(render.devices), {kDeviceNames.begin(), kDeviceNames.end()}), restart, "Each target keeps one snapshot per device."},
    {"render.interval", "24h", duration(AT(render.interval), "1s", "3650d"), applied, "Routine re-render of a page without working probes."},
    {"render.verified_interval", "7d", duration(AT(render.verified_interval), "1s", "3650d"), applied, "Routine re-render of a page whose inputs are all probed. Never shorter than its routine interval."},
    {"render.concurrency", "", integer(AT(render.concurrency), 1, 1024), applied, "Renders at once on this node. By default four per core, from 2 to 16. A cgroup's CPU quota counts as the cores."},
    {"render.timeout", "20s", duration(AT(render.timeout), "100ms", "10m"), applied, "Longest render of one page on one device."},
    {"render.lease", "2m", duration(AT(render.lease), "100ms", "24h"), applied, "How long a renderer may hold a target without renewing."},
    {"render.warm_rate", "1", number(AT(render.warm_rate), "0", "1000000"), applied, "Never-rendered targets a second that this node may hand out early when idle. `0` is off."},
    {"render.retire_after", "7d", duration(AT(render.retire_after), "1s", "3650d"), applied, "An unlisted page that has answered 404 or 410 for this long is deleted."},
    {"render.hold", "6h", duration(AT(render.hold), "0s", "365d"), applied, "Longest time that a result is held before it is believed."},
    {"render.browser", "", text(AT(render.browser), "path"), restart, "The Chromium or Chrome program. By default the first found on `PATH`."},
    {"render.sandbox", "true", flag(AT(render.sandbox)), restart, "Keeps Chromium's sandbox, which it never has as root."},
    {"render.quiet", "0s", duration(AT(render.quiet), "0s", "1m"), applied, "Real time for which a finished page must also be still. For pages that wait on something the daemon cannot see."},
    {"render.block", "image,media,font,tracker", choices<std::string>(AT(render.block), {"image", "media", "font", "tracker"}), applied, "What pages may not load."},
    {"render.asset_cache", "64MiB", bytes(AT(render.asset_cache), "0B", "16GiB"), restart, "Scripts and styles kept between renders."},
    {"render.memory", "1GiB", bytes(AT(render.memory), "64MiB", "1024GiB"), applied, "A page whose process uses more than this fails."},
    {"render.recycle.renders", "10000", integer(AT(render.recycle.renders), 1, 100'000'000), applied, "Replace the browser after this many renders."},
    {"render.recycle.age", "1h", duration(AT(render.recycle.age), "100ms", "365d"), applied, "Replace the browser at this age."},
    {"render.recycle.memory", "2GiB", bytes(AT(render.recycle.memory), "1MiB", "1024GiB"), applied, "Replace the browser when its processes use this much."},

    {"probe.interval", "15m", duration(AT(probe.interval), "0s", "365d"), applied, "Shortest time between the starts of two passes, and between routine probes of a source. `0s` turns passes off."},
    {"probe.timeout", "10s", duration(AT(probe.timeout), "10ms", "5m"), applied, "Longest probe."},
    {"probe.rate_per_second", "10", rate(AT(probe.rate_per_second)), applied, "Requests to each origin, for the whole cluster. Passes and walks get four fifths."},
    {"probe.concurrency", "4", integer(AT(probe.concurrency), 1, 1024), applied, "A pass's probes in flight to each origin."},
    {"probe.learn", "true", flag(AT(probe.learn)), applied, "Learns each page's sources while rendering it."},
    {"probe.reads", "", list<Pattern>(AT(probe.reads), "RE2 expressions", &Value::as_pattern), applied, "URLs whose POSTs only read, and so may be repeated."},
    {"probe.other_origins", "true", flag(AT(probe.other_origins)), applied, "Probes public origins that pages read from, on a small budget."},
    {"probe.order", "value", choice<ProbeOrder>(AT(probe.order), {"value", "sweep"}), applied, "What to do when the rate cannot cover every source each interval."},
    {"probe.dry_run", "false", flag(AT(probe.dry_run)), applied, "Counts changes, and neither acts on them nor uses them up."},
    {"probe.trigger.rate_per_second", "5", rate(AT(probe.trigger.rate_per_second)), applied, "Renders that changes may cause, for the whole cluster."},
    {"probe.trigger.concurrency", "4", integer(AT(probe.trigger.concurrency), 1, 256), applied, "Triggers in flight."},
    {"probe.trigger.max_pending", "5000", integer(AT(probe.trigger.max_pending), 1, 1'000'000), applied, "Triggers held in memory. The rest wait in the database."},
    {"probe.trigger.max_per_pass", "0", integer(AT(probe.trigger.max_per_pass), 0, 1'000'000'000), applied, "Triggers from the start of one pass to the next. `0` is no limit."},
    {"probe.canary.interval", "30m", duration(AT(probe.canary.interval), "0s", "365d"), applied, "Time between probes of each rule's sample. `0s` is off."},
    {"probe.canary.count", "500", integer(AT(probe.canary.count), 0, 100'000), applied, "The size of the sample."},
    {"probe.canary.threshold", "0.10", number(AT(probe.canary.threshold), "0", "1"), applied, "The changed share above which a pass over the rule starts at once."},
    {"probe.canary.hold_off", "2h", duration(AT(probe.canary.hold_off), "0s", "365d"), applied, "Shortest time between two trips of a rule's canary."},

    {"serve.listen", "127.0.0.1:3000", listen(AT(serve.listen)), restart, "The crawler listener. An address other than loopback needs `serve.token`."},
    {"serve.token", "", secret(AT(serve.token)), applied, "Required in `X-Prerender-Token`."},
    {"serve.on_miss", "wait", choice<OnMiss>(AT(serve.on_miss), {"wait", "origin"}), applied, "Wait for the render, or give the fallback at once."},
    {"serve.wait", "10s", duration(AT(serve.wait), "0s", "10m"), applied, "Longest wait for a render."},
    {"serve.check_above", "0.01", number(AT(serve.check_above), "0", "1"), applied, "A request first checks a page that is more likely than this to have changed. `1` is off."},
    {"serve.memory", "256MiB", bytes(AT(serve.memory), "0B", "1024GiB"), restart, "Snapshots held in memory."},
    {"serve.decode", "auto", choice<Decode>(AT(serve.decode), {"auto", "always", "never"}), applied, "Whether to remove the layer of escaping that Prerender's nginx configuration adds. `auto` goes by `X-Prerender-Int-Type`."},
    {"serve.origin_timeout", "10s", duration(AT(serve.origin_timeout), "10ms", "5m"), applied, "Longest wait for the origin's own answer."},
    {"serve.idle_timeout", "75s", duration(AT(serve.idle_timeout), "100ms", "1h"), restart, "A connection with no request is closed after this."},
    {"serve.max_connections", "4096", integer(AT(serve.max_connections), 1, 1'000'000), restart, "Open connections on the crawler listener."},
    {"serve.discovered.rate_per_second", "5", number(AT(serve.discovered.rate_per_second), "0", "1000000"), applied, "Unknown URLs that may become targets on this node. `0` is none."},
    {"serve.discovered.max", "100000", integer(AT(serve.discovered.max), 0, 1'000'000'000), applied, "No URL is discovered while this many targets are unlisted."},
    {"serve.discovered.expire_after", "7d", duration(AT(serve.discovered.expire_after), "1s", "3650d"), applied, "An unlisted target is deleted when nobody has asked for it for this long."},

    {"admin.listen", "127.0.0.1:3001", listen(AT(admin.listen)), restart, "The admin listener. An address other than loopback needs `admin.token`."},
    {"admin.token", "", secret(AT(admin.token)), applied, "Required as `Authorization: Bearer`."},

    {"admission.crawler.lookups", "16", integer(AT(admission.slots[0].lookups), 1, 1024), restart, "Known crawlers' requests at the database."},
    {"admission.crawler.misses", "64", integer(AT(admission.slots[0].misses), 1, 100'000), restart, "Known crawlers' requests waiting for a render or the origin."},
    {"admission.human.lookups", "4", integer(AT(admission.slots[1].lookups), 1, 1024), restart, "Other page requests at the database."},
    {"admission.human.misses", "16", integer(AT(admission.slots[1].misses), 1, 100'000), restart, "Other page requests waiting for a render or the origin."},
    {"admission.operator.lookups", "4", integer(AT(admission.slots[2].lookups), 1, 1024), restart, "Admin calls at the database."},
    {"admission.operator.misses", "64", integer(AT(admission.slots[2].misses), 1, 100'000), restart, "Refreshes waiting for their batch. Callers waiting for a report may take half."},
    {"admission.worker.lookups", "16", integer(AT(admission.slots[3].lookups), 1, 1024), restart, "Lease calls at the database."},
    {"admission.worker.misses", "256", integer(AT(admission.slots[3].misses), 1, 100'000), restart, "Lease calls waiting for work."},
    {"admission.max_waiters", "1024", integer(AT(admission.max_waiters), 0, 1'000'000), restart, "Requests of one class that may wait at one gate."},
    {"admission.timeout", "2s", duration(AT(admission.timeout), "0s", "5m"), restart, "Longest wait for a slot."},

    {"notify.indexnow_url", "https://api.indexnow.org/indexnow", kind<std::string>(AT(notify.indexnow_url), "URL", &Value::as_url), applied, "Where sites with `site.indexnow_key` announce changed pages."},
    {"notify.webhook_url", "", kind<std::string>(AT(notify.webhook_url), "URL", &Value::as_url), applied, "Gets events as JSON."},
    {"notify.webhook_secret", "", secret(AT(notify.webhook_secret)), applied, "Signs what is sent to `notify.webhook_url`."},
    {"notify.interval", "1m", duration(AT(notify.interval), "10ms", "24h"), applied, "Longest time that an event waits for its batch."},

    {"poll.fast", "100ms", duration(AT(poll.fast), "1ms", "1m"), applied, "A role's wait between polls after work."},
    {"poll.idle", "5s", duration(AT(poll.idle), "1ms", "1m"), applied, "What that wait doubles up to. Without notifications the ceiling is 1 s."},
  };
}
// clang-format on

}  // namespace

const std::vector<Entry>& table() {
  static const std::vector<Entry> all = entries();
  return all;
}

std::string reference() {
  std::string rows = "| Key | Default | Accepts | Reloads | Meaning |\n| --- | --- | --- | --- | --- |\n";
  for (const Entry& entry : table()) {
    rows += fmt::format("| `{}` | {} | {} | {} | {} |\n", entry.key,
                        entry.fallback.empty() ? "" : "`" + entry.fallback + "`", entry.kind.accepts,
                        entry.on_reload == OnReload::applied ? "yes" : "no", entry.help);
  }
  return rows;
}

}  // namespace prerenderd::config
