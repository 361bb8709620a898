#include "daemon/serve/pages.h"

namespace prerenderd::serve {
namespace {

// A page's interval can move with no change to its answer, so pages in use are read again now and then.
constexpr Duration kRecheckCurrent = 5min;
constexpr Duration kRecheckStale = 30s;
// Events are kept for ten minutes.
constexpr Duration kLongestGap = 8min;
constexpr std::size_t kEntryOverhead = 256;
constexpr std::size_t kMostRechecks = 1'000'000;

// A source that fails, or whose origin is metered, is left to the passes.
void plan_check(const config::Settings& settings, const std::vector<storage::WatchedSource>& sources,
                Instant now, Found& found) {
  if (sources.empty() || settings.probe.dry_run) return;
  const Reaches reaches = reaches_of(settings);
  std::vector<SourceId> ids;
  std::vector<Exposure> exposures;
  for (const storage::WatchedSource& source : sources) {
    if (source.tripped) {
      found.to_check.push_back(source.id);
    } else if (!source.failing && settings.probe.interval > 0ms &&
               reaches.of(source.origin) >= Reach::related) {
      ids.push_back(source.id);
      exposures.push_back(source.exposure);
    }
  }
  PageFacts& facts = found.page.facts;
  facts.unconfirmed = !found.to_check.empty();
  const double chance = settings.serve.check_above;
  facts.check_at =
      facts.unconfirmed ? now : now + std::chrono::floor<Duration>(time_until_check(exposures, chance));
  for (const std::size_t index : sources_to_check(exposures, chance)) found.to_check.push_back(ids[index]);
  if (!needs_check(facts, now)) found.to_check.clear();
}

}  // namespace

// One read of a page from the database, which learns of changes that race with it.
class Pages::Reading {
 public:
  Reading(Pages& pages, UrlKey key, Device device)
      : pages_(pages),
        key_(std::move(key)),
        id_{key_.id, device},
        place_(pages.readings_.emplace(key_.id, this)) {
    const Entry* entry = pages.memory_.peek(id_);
    if (entry != nullptr && entry->url == key_.url) held_ = entry->page.snapshot;
  }
  Reading(const Reading&) = delete;
  ~Reading() { pages_.readings_.erase(place_); }

  auto query() const {
    return [key = key_, device = id_.device, held = held_ ? std::optional(held_->tag()) : std::nullopt](
               storage::Connection& db) { return storage::look_up_page(db, key, device, held); };
  }

  Found finish(std::optional<storage::StoredPage> stored) {
    const auto horizon = stored ? stored->horizon : storage::TransactionId::none;
    const bool overtaken = newest_change_ >= horizon;
    Found found{.overtaken = overtaken};
    const Instant now = Clock::now();
    if (stored) {
      found.render = stored->render;
      found.page.facts = {.not_html = stored->not_html,
                          .has_snapshot = stored->snapshot.has_value(),
                          .outdated = stored->outdated,
                          .withheld = stored->withheld,
                          .fresh_until = now + stored->fresh_for};
      plan_check(*pages_.node_.settings, stored->sources, now, found);
    }
    if (!found.page.facts.has_snapshot) {
      pages_.memory_.erase(id_);
      pages_.node_.metrics.memory_bytes.Set(static_cast<double>(pages_.memory_.bytes()));
      return found;
    }
    found.page.snapshot = Snapshot::of(std::move(*stored->snapshot), held_);
    const Duration recheck =
        stored->fresh_for > 0s ? std::min(stored->fresh_for, kRecheckCurrent) : kRecheckStale;
    Entry entry{std::move(key_.url), found.page, now + recheck, overtaken, horizon};
    if (overtaken) pages_.queue_recheck(id_, entry);
    pages_.put(id_, std::move(entry));
    return found;
  }

  void note_change(storage::TransactionId by) { newest_change_ = std::max(newest_change_.value_or(by), by); }

 private:
  Pages& pages_;
  UrlKey key_;
  PageId id_;
  std::multimap<TargetId, Reading*>::iterator place_;
  std::shared_ptr<const Snapshot> held_;
  std::optional<storage::TransactionId> newest_change_;
};

Pages::Pages(Node& node, TimedDatabase& database)
    : node_(node), database_(database), memory_(node.settings->serve.memory.count) {}

const Page* Pages::in_memory(const UrlKey& key, Device device, Instant now) {
  const PageId id{key.id, device};
  Entry* entry = memory_.use(id);
  if (entry == nullptr || entry->changed || entry->url != key.url) return nullptr;
  if (now >= entry->recheck_at) queue_recheck(id, *entry);
  return &entry->page;
}

// False if the store failed. A page whose body is lost has no snapshot.
Task<bool> Pages::read_body(std::optional<storage::StoredPage>& page) {
  if (!page || !page->snapshot) co_return true;
  const Bodies::Outcome outcome = co_await node_.bodies.read(page->snapshot->body);
  if (outcome == Bodies::Outcome::lost) page->snapshot.reset();
  co_return outcome != Bodies::Outcome::failed;
}

Task<std::optional<Found>> Pages::look_up(UrlKey key, Device device) {
  Reading reading(*this, std::move(key), device);
  auto stored = co_await database_.run(reading.query());
  if (!stored || !co_await read_body(*stored)) co_return std::nullopt;
  co_return reading.finish(std::move(*stored));
}

void Pages::put(PageId id, Entry entry) {
  const std::size_t bytes = kEntryOverhead + entry.url.capacity() + entry.page.snapshot->bytes();
  memory_.put(id, std::move(entry), bytes);
  node_.metrics.memory_bytes.Set(static_cast<double>(memory_.bytes()));
}

void Pages::keep(PageId id, std::shared_ptr<const Snapshot> fuller) {
  const Entry* held = memory_.peek(id);
  if (held == nullptr || held->page.snapshot->tag() != fuller->tag() ||
      held->page.snapshot->changed_at() != fuller->changed_at()) {
    return;
  }
  // A page that fits only compressed is still worth holding.
  if (kEntryOverhead + held->url.capacity() + fuller->bytes() > node_.settings->serve.memory.count) return;
  Entry entry = *held;
  entry.page.snapshot = std::move(fuller);
  put(id, std::move(entry));
}

void Pages::postpone_check(PageId id, Duration span) {
  if (Entry* entry = memory_.peek(id)) entry->page.facts.check_at = Clock::now() + span;
}

void Pages::queue_recheck(PageId id, Entry& entry) {
  if (entry.recheck_at == Instant::max() || to_recheck_.size() >= kMostRechecks) return;
  entry.recheck_at = Instant::max();
  to_recheck_.push_back(id);
  to_recheck_grew_.notify();
}

void Pages::changed(const std::span<const TargetId>* targets, storage::TransactionId newest) {
  const auto mark = [&](PageId id, Entry& entry) {
    if (newest < entry.horizon) return;
    entry.changed = true;
    queue_recheck(id, entry);
  };
  if (targets == nullptr) {
    memory_.for_each(mark);
    for (const auto& [target, reading] : readings_) reading->note_change(newest);
    return;
  }
  for (const TargetId target : *targets) {
    for (const Device device : {Device::desktop, Device::mobile, Device::tablet}) {
      if (Entry* entry = memory_.peek({target, device})) mark({target, device}, *entry);
    }
    for (auto [at, end] = readings_.equal_range(target); at != end; ++at) at->second->note_change(newest);
  }
}

Task<> Pages::recheck() {
  const auto stopping = [this] { return node_.loop.stopping(); };
  while (co_await to_recheck_grew_.wait_until([&] { return !to_recheck_.empty() || stopping(); },
                                              Instant::max()) &&
         !stopping()) {
    const PageId id = to_recheck_.front();
    const Entry* entry = memory_.peek(id);
    bool failed = false;
    if (entry != nullptr && entry->recheck_at == Instant::max()) {
      Reading reading(*this, {entry->url, id.target}, id.device);
      try {
        auto stored = co_await node_.database.run(reading.query());
        failed = !co_await read_body(stored);
        if (!failed) reading.finish(std::move(stored));
      } catch (const std::runtime_error&) {
        failed = true;  // the heartbeat reports an outage
      }
    }
    to_recheck_.pop_front();
    if (!failed) continue;
    to_recheck_.push_back(id);
    co_await node_.loop.sleep(1s);
  }
}

Task<Polled> Pages::poll_changes() {
  // The wall clock also counts time that the machine spent suspended.
  const WallTime began = wall_now();
  const storage::TouchedPages changes = co_await node_.serving.run(
      [this](storage::Connection& db) { return storage::pages_touched_since(db, position_); });
  const bool all = changes.all || wall_now() - polled_at_ > kLongestGap;
  position_ = changes.position;
  polled_at_ = began;
  const std::span<const TargetId> targets = changes.targets;
  if (all) {
    node_.on_pages_changed(nullptr, storage::TransactionId::unknown);
  } else if (!targets.empty()) {
    node_.on_pages_changed(&targets, changes.newest);
  }
  co_return Polled{.worked = !targets.empty()};
}

Task<> Pages::follow_changes() {
  return poll_until_stopped(node_, "serve", Topic::pages, [this] { return poll_changes(); });
}

}  // namespace prerenderd::serve
