#include "daemon/admin/reports.h"

namespace prerenderd::admin {
namespace {

constexpr Duration kPatience = 5min;

}  // namespace

Task<nlohmann::json> Reports::answer(const http::Request& request, Query query) {
  const std::string target(request.target);
  const auto [place, first] = waiting_.try_emplace(target, std::make_shared<Run>());
  const std::shared_ptr<Run> run = place->second;
  ++run->callers;
  ++callers_;
  if (first) runs_.spawn("a report", perform(target, run, std::move(query)));

  const http::Request::Watch leaving(request, run->ended);
  co_await run->ended.wait_until(
      [&] { return run->report || !run->failure.empty() || request.client_left(); },
      Clock::now() + kPatience);
  --callers_;
  if (run->report) co_return *run->report;
  if (--run->callers == 0) {
    run->deserted.request_stop();
    std::erase_if(waiting_, [&](const auto& pair) { return pair.second == run; });
    moved_.notify();
  }
  throw storage::Error(run->failure.empty() ? "the caller waited no longer" : run->failure);
}

Task<> Reports::perform(std::string target, std::shared_ptr<Run> run, Query query) {
  const std::stop_token deserted = run->deserted.get_token();
  const auto has_turn = [&] {
    return !running_.contains(target) && std::ssize(running_) < node_.settings->database.connections / 2;
  };
  co_await moved_.wait_until([&] { return has_turn() || deserted.stop_requested(); }, Instant::max());
  if (deserted.stop_requested()) co_return;
  waiting_.erase(target);
  running_.insert(target);
  try {
    nlohmann::json report;
    co_await node_.database.run(
        [&](storage::Connection& db) { db.until(deserted, [&] { report = query(db); }); });
    run->report = std::move(report);
  } catch (const std::exception& error) {
    run->failure = error.what();
  }
  running_.erase(target);
  moved_.notify();
  run->ended.notify();
}

}  // namespace prerenderd::admin
