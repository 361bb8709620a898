#include "daemon/serve/answers.h"

#include "daemon/serve/rendertron.h"
#include "scheduler/render/status.h"
#include "scheduler/serve/negotiation.h"
#include "scheduler/serve/requested_url.h"
#include "scheduler/url/url.h"

namespace prerenderd::serve {
namespace {

using http::Gate;
using http::Response;

constexpr std::size_t kLargeBody = 256UL << 10;

bool needs_nothing(Freshness answer) {
  return answer == Freshness::hit || answer == Freshness::stale;
}

Result result_of(Freshness answer, Result current) {
  return answer == Freshness::hit ? current : Result::stale;
}

}  // namespace

Answers::Answers(Node& node, http::Admission& admission, Checks& checks, Refusals& refusals, Pages& pages,
                 Renders& renders)
    : node_(node),
      admission_(admission),
      checks_(checks),
      refusals_(refusals),
      pages_(pages),
      renders_(renders),
      reader_(node),
      demand_(node, "demand", 100'000, 1s, [this](const auto& jobs) { return store(jobs); }),
      crawls_(node),
      inflating_(node.loop, Form::plain, node.settings->serve.max_connections),
      converting_(node.loop, Form::markdown, node.settings->serve.max_connections),
      memory_hits_(node.metrics.memory_lookups("hit")),
      memory_misses_(node.metrics.memory_lookups("miss")) {
  for (std::size_t i = 0; i < results_.size(); ++i)
    results_.at(i) = &node.metrics.serve_requests(kResultNames.at(i));
}

std::optional<Response> Answers::now(const http::Request& request) {
  Ask ask = reader_.read(request);
  if (ask.crawler != nullptr) ask.crawler->Increment();
  if (ask.refusal) return refusals_.refuse(*ask.refusal, ask.crawler != nullptr, ask.key.url);
  if (ask.excluded) return std::nullopt;

  const Instant now = Clock::now();
  const Page* page = pages_.in_memory(ask.key, ask.device, now);
  (page != nullptr ? memory_hits_ : memory_misses_).Increment();
  if (page == nullptr) return std::nullopt;
  const Freshness answer = decide(page->facts, now, true);
  if (!needs_nothing(answer) || needs_check(page->facts, now) ||
      !page->snapshot->ready_for(request, ask.form))
    return std::nullopt;
  demand_.add(ask.key.id, {.requests = 1});
  Response response = from_snapshot(request, ask, *page, answer, Result::hit);
  crawls_.add(ask, response.status, result_of(answer, Result::hit));
  return response;
}

Task<Response> Answers::later(const http::Request& request) {
  Visit visit{request, reader_.read(request)};
  Response response = co_await lead(visit);
  crawls_.add(visit.ask, response.status, visit.result);
  co_return response;
}

Task<Response> Answers::lead(Visit& visit) {
  const Ask& ask = visit.ask;
  if (ask.refusal) co_return refusals_.refuse(*ask.refusal, ask.crawler != nullptr, ask.key.url);
  if (ask.excluded) co_return co_await pass_through(visit);

  const Page& page = visit.found.page;
  if (!co_await find(visit)) co_return shed(visit);
  if (visit.found.render || page.snapshot) demand_.add(ask.key.id, {.requests = 1});
  if (needs_check(page.facts, Clock::now())) co_await check(visit);
  if (decide(page.facts, Clock::now(), visit.from_database) == Freshness::render)
    co_return co_await render(visit);
  co_return co_await give(visit, Result::hit);
}

Task<bool> Answers::enter(Visit& visit, Gate gate) {
  if (visit.slot && visit.gate == gate) co_return true;
  visit.slot.reset();
  visit.gate = gate;
  const auto traffic = visit.ask.crawler != nullptr ? http::TrafficClass::crawler : http::TrafficClass::human;
  visit.slot = co_await admission_.enter(traffic, gate, visit.request);
  co_return visit.slot.has_value();
}

// False if the request was shed with nothing to fall back on. Without the database, memory is all there is.
Task<bool> Answers::find(Visit& visit) {
  const auto recall = [&] {
    const Page* page = pages_.in_memory(visit.ask.key, visit.ask.device, Clock::now());
    visit.found = {page != nullptr ? *page : Page{}};
    visit.from_database = false;
    return needs_nothing(decide(visit.found.page.facts, Clock::now(), true));
  };
  if (recall()) co_return true;
  const bool admitted = co_await enter(visit, Gate::lookups);
  if (recall()) co_return true;  // another request may have read it meanwhile
  if (!admitted) co_return decide(visit.found.page.facts, Clock::now(), false) != Freshness::origin;
  if (auto found = co_await pages_.look_up(visit.ask.key, visit.ask.device)) {
    visit.found = std::move(*found);
    visit.from_database = true;
  } else {
    recall();
  }
  co_return true;
}

// When no check can be made, the page goes out as it is.
Task<> Answers::check(Visit& visit) {
  if (!co_await enter(visit, Gate::misses)) co_return;
  if (auto found = co_await checks_.check(visit.ask.key, visit.ask.device)) {
    visit.found = std::move(*found);
    visit.from_database = true;
  }
}

Task<Response> Answers::render(Visit& visit) {
  const UrlKey& key = visit.ask.key;
  Found& found = visit.found;
  // A render costs seconds, so the origin is asked first whether /report.pdf is a page at all.
  const bool untried = !found.render || (!found.render->rendered_at && !found.render->awaited);
  if (untried && looks_like_a_file(key.url)) {
    if (!co_await enter(visit, Gate::misses)) co_return shed(visit);
    visit.from_origin = co_await fetch(visit);
    const auto* answer = std::get_if<Response>(&*visit.from_origin);
    if (answer != nullptr && answer->status / 100 == 2 &&
        !may_be_html(http::header(answer->headers, "content-type"))) {
      co_return co_await pass_through(visit);
    }
  }

  if (!co_await enter(visit, Gate::lookups) || !co_await renders_.request(key, found.render))
    co_return co_await give(visit, Result::hit);

  const Instant began = Clock::now();
  if (co_await enter(visit, Gate::misses)) {
    found.page = co_await renders_.wait(key, visit.ask.device, found, visit.request,
                                        began + node_.settings->serve.wait);
    node_.metrics.miss_seconds.Observe(Seconds(Clock::now() - began).count());
  } else if (decide(found.page.facts, Clock::now(), false) == Freshness::origin) {
    co_return shed(visit);
  }
  co_return co_await give(visit, Result::rendered);
}

// The page as it stands, with no more waiting for a render. `current` labels a snapshot that is.
Task<Response> Answers::give(Visit& visit, Result current) {
  Page& page = visit.found.page;
  const Freshness answer = decide(page.facts, Clock::now(), false);
  if (answer == Freshness::origin) co_return co_await pass_through(visit);
  visit.slot.reset();
  if (!page.snapshot->ready_for(visit.request, visit.ask.form)) {
    FormMaker& maker = visit.ask.form == Form::markdown ? converting_ : inflating_;
    page.snapshot = co_await maker.add_to(page.snapshot, visit.ask.key.url);
    pages_.keep({visit.ask.key.id, visit.ask.device}, page.snapshot);
  }
  visit.result = result_of(answer, current);
  co_return from_snapshot(visit.request, visit.ask, page, answer, current);
}

Response Answers::from_snapshot(const http::Request& request, const Ask& ask, const Page& page,
                                Freshness answer, Result current) {
  const Result result = result_of(answer, current);
  results_.at(static_cast<std::size_t>(result))->Increment();
  if (answer == Freshness::stale) demand_.add(ask.key.id, {.stale = true});
  Response response =
      Snapshot::answer(page.snapshot, request, ask.form, result, answer == Freshness::old_snapshot);
  if (ask.follows_redirects) steer_redirect(*node_.settings, ask.key.url, response);
  return response;
}

Task<OriginAnswer> Answers::fetch(Visit& visit) {
  const Instant began = Clock::now();
  const bool known = visit.found.render || visit.found.page.snapshot;
  if (!fallbacks_[std::string(origin_of(visit.ask.key.url))].take(
          known, node_.settings->probe.rate_per_second, began))
    co_return OriginFailure{"too many unknown URLs are being passed on; probe.rate_per_second sets the pace"};
  auto answer =
      co_await from_origin(node_, visit.ask.key.url, prefers_gzip(visit.request.header("accept-encoding")));
  node_.metrics.miss_seconds.Observe(Seconds(Clock::now() - began).count());
  co_return answer;
}

Task<Response> Answers::pass_through(Visit& visit) {
  if (!visit.from_origin) {
    if (visit.request.client_left() || !co_await enter(visit, Gate::misses)) co_return shed(visit);
    visit.from_origin = co_await fetch(visit);
  }
  auto* response = std::get_if<Response>(&*visit.from_origin);
  // It is the daemon that was turned away, and a 4xx would take the page out of the index.
  if (response != nullptr && visit.ask.crawler != nullptr && !visit.ask.excluded &&
      is_denial(response->status)) {
    visit.from_origin =
        OriginFailure{fmt::format("status {}; a firewall can let site.secret through", response->status)};
  }
  if (const auto* failure = std::get_if<OriginFailure>(&*visit.from_origin)) {
    const std::string_view url = visit.ask.key.url;  // its query may hold a secret
    co_return refusals_.refuse(Refusal::origin_failed, visit.ask.crawler != nullptr,
                               fmt::format("{}{} ({})", origin_of(url), path_of(url), failure->why));
  }
  visit.result = Result::origin;
  results_.at(static_cast<std::size_t>(Result::origin))->Increment();
  if (visit.ask.follows_redirects) steer_redirect(*node_.settings, visit.ask.key.url, *response);
  // A large body keeps its slot until it is sent, which bounds what slow readers can hold in memory.
  if (response->body.size() > kLargeBody && visit.slot)
    response->shared.owner = std::make_shared<http::Slot>(std::move(*visit.slot));
  co_return std::move(*response);
}

Response Answers::shed(const Visit& visit) {
  if (visit.request.client_left()) return http::shed_response();
  return refusals_.refuse(Refusal::shed, visit.ask.crawler != nullptr);
}

Task<> Answers::store(const Batcher<TargetId, Asked>::Jobs& jobs) {
  co_await node_.database.run([&](storage::Connection& db) {
    std::vector<storage::Demand> demand;
    demand.reserve(jobs.size());
    for (const auto& job : jobs) demand.push_back({job.key, job.payload.requests, job.payload.stale});
    storage::add_demand(db, demand);
  });
  if (std::ranges::any_of(jobs, [](const auto& job) { return job.payload.stale; })) {
    node_.wakeups.announce(Topic::render);
  }
}

}  // namespace prerenderd::serve
