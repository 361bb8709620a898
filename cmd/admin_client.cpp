#include "cmd/admin_client.h"

#include <fmt/format.h>

#include "cmd/blocking.h"
#include "scheduler/base/text.h"
#include "scheduler/url/url.h"

namespace prerenderd {
namespace {

std::string local_url(config::Listen listen) {
  if (listen.address == "0.0.0.0") listen.address = "127.0.0.1";
  if (listen.address == "::") listen.address = "::1";
  return listen.url();
}

}  // namespace

AdminClient::AdminClient(const OperatorOptions& options) : site_(options.site) {
  SettingsOptions wanted = options.settings;
  wanted.needs_site = false;
  const auto settings = load_or_report(wanted);
  if (!settings) throw Exit(kExitUsage, "the settings have errors");
  token_ = settings->admin.token;
  const auto url =
      normalize_url(options.admin_url.empty() ? local_url(settings->admin.listen) : options.admin_url);
  if (!url) throw Exit(kExitUsage, "--admin must be a URL, such as http://127.0.0.1:3001");
  url_ = url->substr(0, url->find_last_not_of('/') + 1);
}

nlohmann::json AdminClient::call(const std::string& method, const std::string& path,
                                 const nlohmann::json& body) const {
  // JSON may take six bytes for one of a snapshot.
  http::Fetch request{
      .method = method, .url = url_ + path, .timeout = 60s, .max_bytes = 7 * kMaxSnapshotBytes};
  if (!token_.empty()) request.headers.emplace_back("authorization", "Bearer " + token_.reveal());
  if (!body.is_null()) {
    request.headers.emplace_back("content-type", "application/json");
    request.body = body.dump();
  }
  const http::Fetched answer = fetch_now(std::move(request));
  auto parsed = nlohmann::json::parse(answer.body, nullptr, false);
  if (!parsed.is_object()) {
    throw Exit(kExitNoDaemon,
               fmt::format("no daemon answers at {} ({}). Start it, or say where it is with --admin URL or "
                           "--config FILE",
                           url_, answer.ok() ? "something else listens there" : answer.error));
  }
  if (answer.status == 401) {
    throw std::runtime_error(
        "admin.token is missing or wrong: give --config FILE, or set PRERENDERD_ADMIN__TOKEN");
  }
  if (answer.status / 100 != 2) {
    const std::string summary =
        parsed.contains("summary") ? "\n" + one_line(parsed.value("summary", "")) : "";
    throw std::runtime_error(one_line(parsed.value("error", answer.body)) + summary);
  }
  return parsed;
}

nlohmann::json AdminClient::get(const std::string& path, Query query) const {
  query["site"] = site_;
  std::string target = path;
  for (const auto& [name, value] : query) {
    if (!value.empty())
      target += fmt::format("{}{}={}", target == path ? '?' : '&', name, percent_encode(value));
  }
  return call("GET", target);
}

}  // namespace prerenderd
