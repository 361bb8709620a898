#include <fmt/format.h>

#include "cmd/blocking.h"
#include "cmd/doctor/checks.h"
#include "daemon/node/node.h"
#include "daemon/render/chromium/process.h"
#include "scheduler/base/ascii.h"
#include "scheduler/base/html.h"
#include "scheduler/render/status.h"
#include "scheduler/sitemap/frontier.h"
#include "scheduler/sitemap/limits.h"
#include "scheduler/target/snapshot.h"
#include "scheduler/url/url.h"

namespace prerenderd {
namespace {

using enum Finding::Result;

// As a walk would ask.
Download download(const config::Settings& settings, const std::string& url) {
  const std::set<std::string> configured = settings.sitemap_origins();
  return download_now(url, settings.sitemap.timeout, [&](http::Fetch& request) {
    request.public_only = !configured.contains(std::string(origin_of(request.url)));
    address_to_site(settings, request);
  });
}

std::string first_sitemap(const config::Settings& settings) {
  if (!settings.sitemap.urls.empty()) return settings.sitemap.urls.front();
  const std::string& origin = settings.site.origins.front();
  const Download robots = download(settings, origin + "/robots.txt");
  const auto named = sitemap::sitemaps_in_robots(robots.has_document() ? robots.answer.body : "", robots.url);
  return named.empty() ? origin + "/sitemap.xml" : named.front();
}

struct Sample {
  std::string child;
  std::string page;
  std::string skipped;  // the first URL that is no target, and why
  std::size_t pages = 0;

  void add(const Site& site, const sitemap::Location& location) {
    if (location.child) {
      if (child.empty()) child = location.url;
      return;
    }
    const auto key = site.key(location.url);
    if (const auto* refusal = std::get_if<KeyRefusal>(&key)) {
      if (skipped.empty()) skipped = fmt::format("{}: {}", location.url, describe(*refusal));
    } else if (pages++ == 0) {
      page = std::get<UrlKey>(key).url;
    }
  }
};

// The daemon may yet find that the page does without a request, so these are only warnings.
Finding judge_inputs(const config::Settings& settings, const std::string& page, const Render& render,
                     const std::string& detail) {
  if (render.seen.empty() || settings.probe.interval == 0ms) return {ok, detail};
  const Reaches reaches = reaches_of(settings);
  const Inputs inputs = inputs_of(
      page, render, {settings.probe.rules, settings.probe.reads, reaches, settings.probe.learn}, wall_now());
  if (!inputs.failed.empty()) {
    return {
        warning, fmt::format("{}, but {}", detail, inputs.failed[0].what),
        "The page is not verified while that fails. If the address is private, add it to site.api_origins."};
  }
  // A POST that can be asked as a GET needs nothing from the operator.
  if (std::ssize(inputs.gaps) >
      std::ranges::count_if(inputs.questions, [](const Question& one) { return one.as_get.has_value(); }))
    return {warning, detail + ", but may not be verified", inputs.gaps[0].why};
  for (const Input& input : inputs.sources) {
    const std::string_view origin = origin_of(input.source.request.url);
    if (reaches.of(origin) != Reach::metered) continue;
    return {warning, fmt::format("{}; it reads from {}, which gets few probes", detail, origin),
            "If that origin can take more, naming it in site.api_origins makes pages fresher."};
  }
  return {ok, detail};
}

}  // namespace

Finding check_browser(const config::Settings& settings) {
  if (settings.render.engine != config::Engine::chromium || !settings.has_role(config::Role::render))
    return {skipped, "this node runs no browser"};
  try {
    return {ok, chromium::find_browser(settings.render.browser).string()};
  } catch (const std::runtime_error& error) {
    return {failed, error.what(), "Install Chromium, or correct render.browser."};
  }
}

Finding check_indexnow(const config::Settings& settings) {
  const std::string& key = settings.indexnow_key.reveal();
  for (const std::string& origin : settings.site.origins) {
    // As a search engine would ask: at the public address, and with no secret.
    const Download file = download_now(
        fmt::format("{}/{}.txt", origin, key), settings.sitemap.timeout, [&](http::Fetch& request) {
          request.public_only = !settings.site.has_origin(origin_of(request.url));
        });
    if (file.has_document() && ascii::trim(file.answer.body) == key) continue;
    return {failed,
            fmt::format("{}/KEY.txt: {}", origin,
                        file.has_document() ? "it does not hold the key" : file.failure()),
            "Serve a text file there, with site.indexnow_key as its name and as all that it holds."};
  }
  return {ok, "each origin serves the key file"};
}

Finding check_sitemap(const config::Settings& settings, std::string& page) {
  std::string url = first_sitemap(settings);
  for (int depth = 0; depth <= sitemap::kMaxIndexDepth; ++depth) {
    const auto normal = normalize_url(url);
    if (!normal) return {failed, url + " is not an http or https URL", "Correct it where the site names it."};
    const Download document = download(settings, *normal);
    const int status = document.answer.status;
    if ((status == 404 || status == 410) && url == settings.site.origins.front() + "/sitemap.xml" &&
        settings.sitemap.urls.empty() && settings.sitemap.follow_links != config::FollowLinks::never) {
      return {warning, "the site has no sitemap, so links are followed from its home page",
              "If it has one, name it in robots.txt or sitemap.urls."};
    }
    if (!document.has_document()) {
      return {failed, fmt::format("{}: {}", document.url, document.failure()),
              document.answer.status == 0
                  ? "Check site.origins, and that this machine can reach the site."
                  : "Name the sitemap in robots.txt or sitemap.urls. If a firewall refuses the daemon, let "
                    "site.secret through."};
    }
    Sample sample;
    const sitemap::Reading reading = sitemap::read_whole(
        document.body(), [&](const sitemap::Location& location) { sample.add(settings.site, location); });
    if (sample.pages > 0) page = sample.page;
    if (reading.outcome != sitemap::Outcome::complete) {
      return {reading.outcome == sitemap::Outcome::failed ? failed : warning,
              fmt::format("{}: {}", document.url, reading.message),
              "Mend the sitemap, or name the right one in sitemap.urls."};
    }
    if (sample.pages > 0)
      return {ok, fmt::format("{} lists {} of the site's pages", document.url, sample.pages)};
    if (!sample.skipped.empty()) {
      return {failed, fmt::format("{} lists no page of the site; {}", document.url, sample.skipped),
              "Spell site.origins as the sitemap does, with the same scheme and www."};
    }
    if (sample.child.empty()) return {warning, document.url + " is empty", "List the site's pages in it."};
    url = sample.child;
  }
  return {failed, "the indexes lead to no pages", "Remove the cycle from them."};
}

Finding check_render(const config::Settings& settings, const std::string& page) {
  if (settings.render.engine == config::Engine::none || !settings.has_role(config::Role::render))
    return {skipped, "this node does not render"};
  const Instant start = std::chrono::steady_clock::now();
  const Device device = settings.render.devices.front();
  const auto [render, refused] = render_now(settings, page, device);
  const Seconds took = std::chrono::steady_clock::now() - start;

  auto snapshots = make_snapshots(render, std::array{device});
  if (!render.captures.empty() && is_denial(render.captures[0].status))
    snapshots = RenderFailure{RenderFailure::Kind::origin_down,
                              fmt::format("the origin answered {}", render.captures[0].status)};
  if (const auto* failure = std::get_if<RenderFailure>(&snapshots)) {
    const char* remedy =
        "Open the page in a browser. If it is only slow, raise render.timeout or give its route a wait_for.";
    if (failure->kind == RenderFailure::Kind::origin_down)
      remedy =
          "Check that this machine can reach the site. If a firewall refuses it, let site.secret through.";
    if (failure->kind == RenderFailure::Kind::failed)
      remedy =
          "Check the renderer. Chromium's sandbox needs user namespaces; without them, set render.sandbox = "
          "false.";
    if (refused > 0)
      remedy = "The page called a private address. If that is your API, add it to site.api_origins.";
    return {failed, fmt::format("{}: {}", page, failure->reason), remedy};
  }
  const Capture& capture = render.captures.front();
  const std::string detail = fmt::format("{} gave status {} and {} bytes of text in {:.1f} s", page,
                                         capture.status, visible_text_bytes(capture.html), took.count());
  if (capture.status == 200) return judge_inputs(settings.site_for(page), page, render, detail);
  return {warning, detail,
          "Crawlers will get that status. If it is a redirect, site.origins may name the wrong host."};
}

}  // namespace prerenderd
