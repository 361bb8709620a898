#pragma once

#include <fmt/format.h>

#include <future>
#include <string>
#include <vector>

#include "support/daemon.h"
#include "support/origin.h"
#include "support/postgres.h"

namespace prerenderd::test {

// A site whose every page is an empty shell, and a daemon that serves it. The test is the renderer.
struct ServedSite {
  explicit ServedSite(const std::vector<std::string>& settings = {}, const std::string& config = "")
      : daemon(options(settings, config)) {
    origin.otherwise([](const Origin::Request& /*request*/) { return Origin::Reply{.body = "shell"}; });
  }

  DaemonOptions options(const std::vector<std::string>& settings = {}, const std::string& config = "") const {
    DaemonOptions options{
        origin.url(), database.url(), {"roles=serve", "render.engine=none", "serve.wait=25s"}, config};
    options.settings.insert(options.settings.end(), settings.begin(), settings.end());
    return options;
  }

  static std::string html(const std::string& text) {
    return "<html><body><h1>" + text + "</h1></body></html>";
  }
  static int port_of(const std::string& url) { return std::stoi(url.substr(url.rfind(':') + 1)); }
  // Such as "200 hit first": the status, X-Prerenderd-Cache, and the heading or else the whole body.
  static std::string summary(const Fetched& answer) {
    const std::size_t heading = answer.body.find("<h1>");
    const std::size_t start = heading == std::string::npos ? 0 : heading + 4;
    return fmt::format("{} {} {}", answer.status, answer.header("x-prerenderd-cache"),
                       answer.body.substr(start, answer.body.find("</h1>") - start));
  }

  void store(const std::string& path, const std::string& text) const {
    daemon.store(origin.url(path), html(text));
  }
  Fetched page(const std::string& path, const http::Headers& headers = kGooglebot) const {
    return daemon.page(origin.url(path), headers);
  }
  std::string seen(const std::string& path) const { return summary(page(path)); }
  std::future<std::string> ask(const std::string& path) const {
    return std::async(std::launch::async, [this, path] { return seen(path); });
  }

  Origin origin;
  Postgres database;
  Daemon daemon;
};

}  // namespace prerenderd::test
