#include "daemon/probe/pass.h"

#include <algorithm>

#include "scheduler/url/url.h"

namespace prerenderd {
namespace {

Task<> probe_one(Prober& prober, storage::DueSource source, ProbeOptions options) {
  co_await prober.probe(std::move(source), std::move(options));
}

Task<bool> send_all(Node& node, Prober& prober, Feed& feed, Share share, const std::function<bool()>& go_on,
                    TaskGroup& in_flight) {
  while (go_on()) {
    // A few seconds' worth, so that what was read of a source is still true when it is probed.
    const double page = std::clamp(node.settings->probe.rate_per_second * 3, 10.0, 1000.0);
    auto sources = co_await feed.next(static_cast<std::size_t>(page));
    if (!sources) co_return true;
    for (storage::DueSource& source : *sources) {
      const std::string origin(origin_of(source.identity.request.url));
      co_await in_flight.drain_to(node.settings->probe.concurrency - 1, Instant::max());
      while (go_on() && !co_await node.origins.turn(origin, share, 2s)) co_await node.loop.sleep(500ms);
      if (!go_on()) co_return false;
      ProbeOptions options = feed.options_for(source);
      in_flight.spawn("probe", probe_one(prober, std::move(source), std::move(options)));
    }
  }
  co_return false;
}

}  // namespace

Task<bool> run_pass(Node& node, Prober& prober, Feed& feed, Share share, std::function<bool()> go_on) {
  TaskGroup in_flight(node.loop);
  bool reached_end = false;
  std::exception_ptr failure;
  try {
    reached_end = co_await send_all(node, prober, feed, share, go_on, in_flight);
  } catch (...) {
    failure = std::current_exception();
  }
  co_await in_flight.join();
  if (failure) std::rethrow_exception(failure);
  co_return co_await prober.flush() && reached_end;
}

}  // namespace prerenderd
