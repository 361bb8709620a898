#include "daemon/ingest/writer.h"

#include <span>

#include "daemon/ingest/fetcher.h"
#include "storage/walk_documents.h"
#include "storage/walk_targets.h"

namespace prerenderd {
namespace {

// Updates lock rows that claims and results want, so each takes few.
constexpr std::size_t kUpdateRows = 2000;

template <class Item>
std::span<const Item> slice(const std::vector<Item>& items, std::size_t from) {
  return std::span(items).subspan(from, std::min(kUpdateRows, items.size() - from));
}

}  // namespace

WalkWriter::WalkWriter(Node& node, std::shared_ptr<const config::Settings> settings, storage::WalkNumber walk)
    : node_(node), settings_(std::move(settings)), walk_(walk), running_(node.loop) {}

Task<> WalkWriter::list(std::vector<sitemap::Listing> listings) {
  if (listings.empty()) co_return;
  Write write = [this, listings = std::move(listings)](storage::Connection& db) mutable {
    const auto [window, max_per_walk] = settings_->sitemap.new_targets;
    const auto cap = static_cast<std::size_t>(max_per_walk);
    std::size_t allowance = cap - counts_.created_soon;
    if (allowance > 0)
      allowance = std::min(allowance, storage::fast_path_allowance(db, cap, window, settings_->id));
    sitemap::plan_first_renders(listings, window, allowance);

    const storage::WalkCounts listed = storage::list_targets(db, walk_, listings);
    counts_.created += listed.created;
    counts_.created_soon += listed.created_soon;
    node_.metrics.sitemap_created.Increment(static_cast<double>(listed.created));
    node_.metrics.sitemap_created_soon.Increment(static_cast<double>(listed.created_soon));
  };
  co_await push(std::move(write), {Topic::render});
}

// Hints go first: a crash before the document is saved then finds them again, and they apply only once.
Task<> WalkWriter::store(const sitemap::Document& document, sitemap::Changes changes) {
  if (!changes.moved.empty()) {
    co_await flush();
    std::vector<sitemap::Page> on_trial = co_await node_.database.run([&](storage::Connection& db) {
      return storage::open_trials(db, document, changes.moved, settings_->id);
    });
    if (changes.hints == sitemap::Hints::ignore) {
      node_.metrics.sitemap_hints("ignored").Increment(static_cast<double>(changes.moved.size()));
    } else {
      co_await follow(std::move(changes.hints == sitemap::Hints::sample ? on_trial : changes.moved));
    }
  }
  co_await push([this, &document, pages_differ = changes.pages_differ](storage::Connection& db) {
    storage::save_document(db, walk_, document, pages_differ);
  });
}

Task<> WalkWriter::follow(std::vector<sitemap::Page> moved) {
  for (std::size_t from = 0; from < moved.size(); from += kUpdateRows) {
    require_walker(node_);
    const std::size_t followed = co_await node_.database.run(
        [&](storage::Connection& db) { return storage::follow_hints(db, walk_, slice(moved, from)); });
    node_.metrics.sitemap_hints("followed").Increment(static_cast<double>(followed));
    node_.wakeups.announce(Topic::probe);
    node_.wakeups.announce(Topic::trigger);
  }
}

Task<> WalkWriter::forget(const sitemap::Document& document) {
  return push([this, &document](storage::Connection& db) { storage::forget_document(db, walk_, document); });
}

Task<> WalkWriter::unlist(std::vector<TargetId> targets) {
  co_await flush();
  const Duration span = sitemap::recheck_span(targets.size(), settings_->render.interval);
  for (std::size_t from = 0; from < targets.size(); from += kUpdateRows) {
    require_walker(node_);
    const std::size_t unlisted = co_await node_.database.run([&](storage::Connection& db) {
      return storage::unlist_targets(db, walk_, slice(targets, from), span);
    });
    counts_.unlisted += unlisted;
    node_.metrics.sitemap_unlisted.Increment(static_cast<double>(unlisted));
    node_.wakeups.announce(Topic::render);
  }
}

Task<> WalkWriter::count(storage::WalkCounts more, std::size_t sitemaps_left) {
  return push([this, more, sitemaps_left](storage::Connection& db) {
    storage::count_in_walk(db, walk_, more, sitemaps_left);
    counts_.sitemaps += more.sitemaps;
    counts_.urls += more.urls;
    counts_.skipped += more.skipped;
  });
}

Task<> WalkWriter::flush() {
  co_await running_.join();
  if (failure_) std::rethrow_exception(failure_);
}

Task<> WalkWriter::push(Write write, std::vector<Topic> news) {
  co_await flush();
  require_walker(node_);
  running_.spawn("walk", run(std::move(write), std::move(news)));
}

Task<> WalkWriter::run(Write write, std::vector<Topic> news) {
  try {
    co_await node_.database.run(std::move(write));
    for (const Topic topic : news) node_.wakeups.announce(topic);
  } catch (...) {
    failure_ = std::current_exception();
  }
}

}  // namespace prerenderd
