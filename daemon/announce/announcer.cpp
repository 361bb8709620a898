#include "daemon/announce/announcer.h"

#include <nlohmann/json.hpp>
#include <spdlog/spdlog.h>

#include "daemon/announce/signature.h"
#include "scheduler/base/text.h"
#include "scheduler/pacing/pushback.h"

namespace prerenderd {
namespace {

using nlohmann::json;
using storage::Announcement;
using storage::Connection;

// A call ends before another node may take its channel.
constexpr Duration kTimeout = storage::kChannelLease / 2;

http::Fetch post(std::string url, const json& body) {
  return {.method = "POST",
          .url = std::move(url),
          .headers = {{"content-type", "application/json; charset=utf-8"},
                      {"user-agent", "prerenderd/" PRERENDERD_VERSION}},
          .body = body.dump(),
          .timeout = kTimeout};
}

http::Fetch webhook_call(const config::Settings& settings, const Announcement& announcement) {
  json events = json::array();
  for (const std::string& event : announcement.items) events.push_back(json::parse(event));
  const json& first = events.front();
  http::Fetch call =
      post(settings.notify.webhook_url,
           {{"type", first["type"]}, {"timestamp", first["at"]}, {"data", {{"events", events}}}});
  // A message that is sent again has the same id, and one from another cluster has not.
  const std::string id = fmt::format("msg_{:016x}", static_cast<std::uint64_t>(stable_hash(call.body)));
  const std::string timestamp = std::to_string(wall_now().time_since_epoch() / 1s);
  call.headers.emplace_back("webhook-id", id);
  call.headers.emplace_back("webhook-timestamp", timestamp);
  if (!settings.notify.webhook_secret.empty())
    call.headers.emplace_back(
        "webhook-signature", sign_webhook(settings.notify.webhook_secret.reveal(), id, timestamp, call.body));
  return call;
}

}  // namespace

Task<> Announcer::run() {
  // Apart, so that a receiver that hangs does not hold up the other.
  TaskGroup channels(node_.loop);
  channels.spawn("webhook", repeat(&Announcer::tell_webhook));
  channels.spawn("IndexNow", repeat(&Announcer::tell_indexnow));
  co_await node_.loop.sleep_until(Instant::max());
  co_await channels.join();
}

Task<> Announcer::repeat(Task<> (Announcer::*tell)(Settings)) {
  // An event may be too young for one round, so rounds are half the longest wait apart.
  while (co_await node_.loop.sleep(node_.settings->notify.interval / 2)) {
    try {
      co_await (this->*tell)(node_.settings);
    } catch (const std::runtime_error& error) {
      if (node_.membership.database_up() && !node_.loop.stopping())
        spdlog::warn("announcing: {}", error.what());
    }
  }
}

Task<> Announcer::tell_webhook(Settings settings) {
  while (!settings->notify.webhook_url.empty() && !node_.loop.stopping()) {
    const auto taken = co_await node_.database.run(storage::take_for_webhook);
    if (!taken) break;
    if (!co_await send("webhook", *taken, webhook_call(*settings, *taken), webhook_delivery)) break;
  }
}

Task<> Announcer::tell_indexnow(Settings settings) {
  for (const config::Settings& site : settings->sites) {
    for (const std::string& origin : site.site.origins) {
      while (!site.indexnow_key.empty() && !node_.loop.stopping()) {
        const auto taken = co_await node_.database.run(
            [&](Connection& db) { return storage::take_for_indexnow(db, site.id, origin); });
        if (!taken) break;
        const json body{{"host", origin.substr(origin.find("//") + 2)},
                        {"key", site.indexnow_key.reveal()},
                        {"keyLocation", fmt::format("{}/{}.txt", origin, site.indexnow_key.reveal())},
                        {"urlList", taken->items}};
        if (!co_await send("indexnow", *taken, post(settings->notify.indexnow_url, body), indexnow_delivery))
          break;
      }
    }
  }
}

Task<bool> Announcer::send(std::string_view channel, const Announcement& announcement, http::Fetch request,
                           Delivery (*judge)(int)) {
  const http::Fetched answer = co_await node_.client.fetch(std::move(request));
  const Delivery delivery = judge(answer.status);
  std::string failure;
  Duration wait{};
  if (delivery != Delivery::sent) {
    failure = answer.status == 0 ? one_line(answer.error) : fmt::format("it answered {}", answer.status);
    wait = wait_after_failure(announcement.failures,
                              parse_retry_after(http::header(answer.headers, "retry-after"), wall_now()));
    spdlog::warn("{}: {}; {}", announcement.channel, failure,
                 delivery == Delivery::refused ? "those URLs are dropped"
                                               : fmt::format("trying again in {} s", wait / 1s));
  }
  co_await node_.database.run(
      [&](Connection& db) { storage::settle(db, announcement, delivery, failure, wait); });
  constexpr std::array kOutcomes{"sent", "refused", "failed"};
  node_.metrics.announcements(channel, kOutcomes.at(static_cast<std::size_t>(delivery)))
      .Increment(static_cast<double>(announcement.keys.size()));
  co_return delivery == Delivery::sent;
}

}  // namespace prerenderd
