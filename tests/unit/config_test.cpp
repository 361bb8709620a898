#include <fmt/format.h>

#include <fstream>

#include "config/load.h"
#include "config/table.h"
#include "metrics/catalogue.h"
#include "scheduler/source/rule_source.h"
#include "support/catch.h"
#include "support/program.h"

using namespace prerenderd;

namespace {

const std::string kSite = "[site]\norigins = ['https://shop.example']\n";

config::Loaded load(const std::string& toml, config::Inputs inputs = {}) {
  const test::Scratch scratch;
  inputs.file = scratch.write("p.toml", toml);
  config::Loaded loaded = config::load(inputs);
  for (std::string& error : loaded.errors) {
    if (error.starts_with(inputs.file)) error.erase(0, inputs.file.size());
  }
  return loaded;
}

// With UPDATE_DOCS set, rewrites the page's generated part.
void check_generated(const std::string& page, const std::string& wanted) {
  const std::string path = PRERENDERD_SOURCE_DIR "/docs/" + page;
  const std::string text = test::read_file(path);
  const std::string opening = "<!-- generated -->\n";
  const auto begin = text.find(opening) + opening.size();
  const auto end = text.find("<!-- end -->");
  REQUIRE(end != std::string::npos);
  if (getenv("UPDATE_DOCS") != nullptr)
    std::ofstream(path) << text.substr(0, begin) << wanted << text.substr(end);
  INFO("run this test with UPDATE_DOCS=1");
  CHECK(test::read_file(path).find(opening + wanted + "<!-- end -->") != std::string::npos);
}

}  // namespace

TEST_CASE("a site URL alone is a complete configuration", "[config]") {
  const auto [settings, errors] = config::load({.site_url = "HTTPS://Shop.Example:443/some/page"});
  CHECK(errors.empty());
  CHECK(settings.site.origins == std::vector<std::string>{"https://shop.example"});
  CHECK(settings.serve.listen == config::Listen{"127.0.0.1", 3000});
  CHECK(settings.serve.memory.count == 256UL << 20);
  CHECK(settings.render.verified_interval == 7 * 24h);
  CHECK(settings.roles.size() == 4);
}

TEST_CASE("--set beats the environment, which beats the file", "[config]") {
  const auto [settings, errors] =
      load(kSite + "[serve]\nwait = '1s'\ntoken = 'file'\nmemory = '1MiB'",
           {.environment = {{"PRERENDERD_SERVE__WAIT", "2s"},
                            {"PRERENDERD_SERVE__TOKEN", "12345"},
                            {"PRERENDERD_PORT", "tcp://x"}},
            .overrides = {"serve.wait=1m30s", "roles=serve, render", R"(render.devices=["mobile"])",
                          R"(render.engine="none")", "routes=[{path = '^/p/', interval = '48h'}]"}});
  CHECK(errors.empty());
  CHECK(settings.serve.wait == 90s);
  CHECK(settings.serve.token.reveal() == "12345");
  CHECK(settings.serve.memory.count == 1UL << 20);
  CHECK(settings.roles == std::vector{config::Role::serve, config::Role::render});
  CHECK(settings.render.devices == std::vector{Device::mobile});
  CHECK(settings.interval_for("https://shop.example/p/1") == 48h);
  CHECK(settings.interval_for("https://shop.example/") == 24h);
}

TEST_CASE("a store takes the usual variables, unless the settings say otherwise", "[config]") {
  const config::Inputs aws{.environment = {{"AWS_ACCESS_KEY_ID", "id"},
                                           {"AWS_SECRET_ACCESS_KEY", "secret"},
                                           {"AWS_SESSION_TOKEN", "token"},
                                           {"AWS_DEFAULT_REGION", "us-west-2"},
                                           {"AWS_REGION", "eu-west-1"}}};
  const std::string store = kSite + "[snapshots]\nstore = 's3://pages/shop/live/'\n";
  const auto usual = load(store, aws);
  CHECK(usual.errors.empty());
  CHECK(usual.settings.object_store() ==
        ObjectStore{"pages/shop/live", "https://s3.eu-west-1.amazonaws.com", "eu-west-1"});
  CHECK(usual.settings.snapshots.session_token.reveal() == "token");

  const auto own = load(store + "endpoint = 'http://s3.internal:8333/'\naccess_key_id = 'own'", aws).settings;
  CHECK(own.object_store().value().endpoint == "http://s3.internal:8333");
  CHECK(own.snapshots.access_key_id.reveal() == "own");
  CHECK(own.snapshots.session_token.empty());

  CHECK(load(store).errors.at(0).find("AWS_ACCESS_KEY_ID") != std::string::npos);
  CHECK_FALSE(load(kSite, aws).settings.object_store());
  CHECK(load(kSite, {.environment = {{"AWS_ENDPOINT_URL", "nonsense"}}}).errors.empty());
  for (const std::string wrong : {"pages", "s3://", "s3://pages/../other", "s3://pages/a b", "s3://pages?x"})
    CHECK(load(fmt::format("{}[snapshots]\nstore = '{}'", kSite, wrong), aws).errors.size() == 1);
}

TEST_CASE("every error is reported at once, with its key and line", "[config]") {
  const auto loaded = load(kSite + R"([render]
concurency = 2
timeout = 20
[probe]
concurrency = 0
[[probe.rules]]
name = "p"
path = '('
feilds = {}
[admin]
listen = "0.0.0.0:3001"
)",
                           {.environment = {{"PRERENDERD_SERVE_TOKEN", "x"}}, .overrides = {"poll.fast"}});
  CHECK(loaded.errors ==
        std::vector<std::string>{
            ":4: render.concurency: unknown key; did you mean render.concurrency?",
            R"(:5: render.timeout: must be a duration such as "200ms", "30s", "15m", "2h" or "7d")",
            ":7: probe.concurrency: must be from 1 to 1024",
            ":10: probe.rules[1].path: is not an RE2 expression: missing ): (",
            ":11: probe.rules[1].feilds: unknown key; did you mean fields?",
            ":13: admin.listen: is not a loopback address, so admin.token must be set",
            "PRERENDERD_SERVE_TOKEN: unknown variable; did you mean PRERENDERD_SERVE__TOKEN?",
            "--set: must be followed by KEY=VALUE"});
}

TEST_CASE("an unfit value is refused", "[config]") {
  const std::string assignment = GENERATE(
      "probe.rate_per_second=0", "probe.rate_per_second=nan", "probe.concurrency=1.5", "probe.learn=yes",
      "serve.wait=-1s", "serve.wait=99999999999999999999999d", "serve.memory=12", "serve.listen=3000",
      "serve.listen=127.0.0.1:70000", "site.origins=shop.example", "site.origins=https://shop.example/p",
      "roles=[\"serve\"", "render.devices=[]", "render.engine=http", "render=1", "poll.fast=10s");
  INFO(assignment);
  CHECK(load(kSite, {.overrides = {assignment}}).errors.size() == 1);
}

TEST_CASE("a file reads the same with a byte-order mark and Windows line ends", "[config]") {
  CHECK(load("\xEF\xBB\xBF[site]\r\norigins = ['https://shop.example/']\r\n").errors.empty());
  CHECK(load("[site]\norigins = [https://shop.example]").errors.at(0).starts_with(":2: not valid TOML"));
  CHECK(load(kSite + "[routes]\npath = '/'").errors.at(0).find("[[two brackets]]") != std::string::npos);
}

TEST_CASE("secrets come from credential files, and never appear in an error", "[config]") {
  const test::Scratch credentials;
  credentials.write("admin.token", "hunter2\n");
  const auto loaded =
      load(kSite + "[serve]\ntoken = ['hunter2']\ntokn = 'hunter2'",
           {.environment = {{"CREDENTIALS_DIRECTORY", credentials.path()}}, .overrides = {"hunter2"}});
  CHECK(loaded.settings.admin.token.reveal() == "hunter2");
  CHECK(loaded.errors.size() == 3);
  CHECK(fmt::format("{}", fmt::join(loaded.errors, " ")).find("hunter2") == std::string::npos);
}

TEST_CASE("the secret header goes to the site's own origins alone", "[config]") {
  const auto settings = load(kSite + "secret = 's'\napi_origins = ['https://api.example']").settings;
  CHECK(settings.origin_headers("https://shop.example/a") ==
        Headers{{"x-prerender", "1"}, {"x-prerenderd-secret", "s"}});
  CHECK(settings.origin_headers("https://api.example/a").empty());
  CHECK(settings.origin_headers("https://shop.example.evil.example/").empty());
}

TEST_CASE("the site's language gives an Accept-Language header", "[config]") {
  CHECK(load(kSite).settings.accept_language() == "en-US,en;q=0.9");
  CHECK(load(kSite + "language = 'de'").settings.accept_language() == "de");
  CHECK(load(kSite + "language = 'de, en'\ntimezone = '+1'").errors.size() == 2);
}

TEST_CASE("the tightest CPU quota above the process counts as its cores", "[config]") {
  const test::Scratch root;
  const auto cores = [&](const std::string& membership) {
    return config::usable_cores(root.write("membership", membership), root.path());
  };
  root.write("pod/cpu.max", "50000 100000\n");
  root.write("pod/daemon/cpu.max", "max 100000\n");
  root.write("cpu/old/cpu.cfs_quota_us", "25000\n");
  root.write("cpu/old/cpu.cfs_period_us", "100000\n");
  CHECK(cores("0::/pod/daemon\n") == 0.5);
  CHECK(cores("3:cpuset:/pod\n2:cpu,cpuacct:/old\n") == 0.25);
  CHECK(cores("0::/free\n") >= 1);
}

const std::string kSites = R"([site]
language = "de-CH"
[[sites]]
name = "shop"
origins = ["https://shop.example"]
secret = "of the shop"
connect_to = "[fd00::5]:8443"
routes = [{path = "^/cart", exclude = true}, {path = "^/p/", interval = "1h"}]
[[sites.rules]]
name = "price"
path = "^/p/"
source = "text"
xpath = "//main"
[[sites]]
name = "docs"
origins = ["https://docs.example"]
sitemaps = ["https://docs.example/map.xml"]
language = "fr"
)";

TEST_CASE("each site has its own secret, routes and rules, and shares the other settings",
          "[config][sites]") {
  const test::Scratch credentials;
  credentials.write("sites.docs.secret", "of the docs\n");
  const auto [settings, errors] = load(
      kSites,
      {.environment = {{"CREDENTIALS_DIRECTORY", credentials.path()}}, .overrides = {"render.timeout=3s"}});
  CAPTURE(errors);
  REQUIRE(errors.empty());
  const config::Settings& shop = *settings.site_of("https://shop.example/");
  const config::Settings& docs = *settings.site_of("https://docs.example/");
  CHECK(settings.site_of("https://other.example/") == nullptr);
  CHECK(shop.language == "de-CH");
  CHECK(docs.language == "fr");
  CHECK(docs.render.timeout == 3s);
  CHECK(shop.connect_to.text() == "[fd00::5]:8443");
  CHECK(docs.connect_to.text().empty());
  CHECK(shop.sitemap.urls.empty());
  CHECK(docs.sitemap.urls.size() == 1);

  CHECK(settings.origin_headers("https://shop.example/").back().second == "of the shop");
  CHECK(settings.origin_headers("https://docs.example/").back().second == "of the docs");
  CHECK(shop.origin_headers("https://docs.example/").empty());
  CHECK(std::get<KeyRefusal>(settings.site.key("https://shop.example/cart")) == KeyRefusal::excluded);
  CHECK(std::get<UrlKey>(settings.site.key("https://docs.example/cart")).site == docs.id);
  CHECK(settings.interval_for("https://shop.example/p/1") == 1h);
  CHECK(settings.interval_for("https://docs.example/p/1") == 24h);
  CHECK(rule_for(settings.probe.rules, "https://shop.example/p/1")->name == "shop/price");
  CHECK(rule_for(settings.probe.rules, "https://docs.example/p/1") == nullptr);
}

TEST_CASE("what could hand one site's settings to another is refused", "[config][sites]") {
  const auto [more, error] = GENERATE(table<std::string, std::string>({
      {"[[routes]]\npath = '^/'", ":19: routes: belongs to one site"},
      {"[sitemap]\nurls = ['https://shop.example/a.xml']", ":20: sitemap.urls: belongs to one site"},
      {"[[sites]]\nname = 'again'\norigins = ['https://SHOP.example:443']",
       ":19: sites[3].origins: https://shop.example already belongs to the site shop"},
      {"[[sites]]\nname = 'shop'\norigins = ['https://a.example']", ":20: sites[3].name: must be unique"},
      {"[[sites]]\nname = '../x'\norigins = ['https://a.example']", ":20: sites[3].name: must be up to 63"},
      {"[[sites]]\nname = 'a'", ":19: sites[3].origins: is required"},
      {"secrte = 'x'", ":19: sites[2].secrte: unknown key; did you mean secret?"},
      {"connect_to = 'http://web:80'", ":19: sites[2].connect_to: must look like"},
      {"[[sites.routes]]\npath = '('", ":20: sites[2].routes[1].path: "},
  }));
  const auto errors = load(kSites + more).errors;
  REQUIRE(errors.size() == 1);
  CHECK(errors[0].substr(0, error.size()) == error);
  CHECK(load(kSites, {.overrides = {"site.secret=x"}}).errors.size() == 1);
}

TEST_CASE("a webhook's secret that cannot sign is refused at the start", "[config]") {
  CHECK(load(kSite, {.overrides = {"notify.webhook_secret=whsec_c2VjcmV0"}}).errors.empty());
  CHECK(load(kSite, {.overrides = {"notify.webhook_secret=whsec_..."}}).errors.size() == 1);
}

TEST_CASE("a reload keeps what only a restart can change", "[config]") {
  config::Settings fresh =
      load(kSite, {.overrides = {"serve.listen=127.0.0.1:1", "probe.rate_per_second=3"}}).settings;
  CHECK(config::keep_fixed(fresh, load(kSite).settings) == std::vector<std::string>{"serve.listen"});
  CHECK(fresh.serve.listen.port == 3000);
  CHECK(fresh.probe.rate_per_second == 3);
}

TEST_CASE("the reference pages match the tables", "[config][docs]") {
  check_generated("settings.md", config::reference());
  check_generated("metrics.md", "| Name | Type | Labels | Meaning |\n| --- | --- | --- | --- |\n" +
                                    metrics::Catalogue().reference());
}

TEST_CASE("a database URL that libpq would misread is refused, and not quoted", "[config]") {
  const auto errors = [](const std::string& url) {
    return load(kSite + "[database]\nurl = '" + url + "'").errors;
  };
  for (const char* url :
       {"postgresql://me:hunter2/x@db/p", "postgres://me:a@hunter2@db/p", "mysql://me:hunter2@db"}) {
    REQUIRE(errors(url).size() == 1);
    CHECK(errors(url)[0].find("hunter2") == std::string::npos);
  }
  for (const char* url :
       {"", "postgresql://me:a%2Fb@db/p?user=me@corp", "postgres:///p", "host=db password=a/b@c"}) {
    CHECK(errors(url).empty());
  }
}

TEST_CASE("a path may be written as people type it", "[config]") {
  const auto route = [](const std::string& path) {
    return load(kSite + "[[routes]]\nexclude = true\npath = '" + path + "'");
  };
  for (const char* path : {"^/café noir$", "^/caf%c3%a9\\ noir", "^/caf(e|é)+[^ ]*%20", "(?i)^/CAFé"}) {
    CAPTURE(path);
    const auto site = route(path).settings.site;
    CHECK(site.route("https://shop.example/caf%C3%A9%20noir") != nullptr);
    CHECK(site.route("https://shop.example/cafe") == nullptr);
  }
  CHECK(route("^/caf[eé]").errors.size() == 1);
}
