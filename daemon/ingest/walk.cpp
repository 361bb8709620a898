#include "daemon/ingest/walk.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include "scheduler/base/ascii.h"
#include "scheduler/base/gzip.h"
#include "scheduler/sitemap/comparison.h"
#include "scheduler/sitemap/limits.h"
#include "scheduler/sitemap/links.h"
#include "storage/links.h"
#include "storage/walk_documents.h"
#include "storage/walk_targets.h"

namespace prerenderd {
namespace {

using sitemap::Outcome;

// Rows in one transaction. A request that creates one of them waits for it, some tens of milliseconds.
constexpr std::size_t kBatchRows = 10'000;
// Pieces parsed in one turn on the CPU pool, which renders share: 2 MiB.
constexpr int kStepsPerTurn = 32;
constexpr std::size_t kMaxRobotsBytes = 16UL << 20;

bool is_absent(const http::Fetched& answer) {
  return answer.status >= 400 && answer.status < 500 && answer.status != 408 && answer.status != 429;
}

}  // namespace

Walk::Walk(Node& node, std::shared_ptr<const config::Settings> settings, storage::WalkNumber number)
    : node_(node),
      settings_(std::move(settings)),
      fetcher_(node, settings_),
      writer_(node, settings_, number) {}

Task<storage::WalkEnd> Walk::run() {
  const Instant start = Clock::now();
  std::exception_ptr failure;
  try {
    co_await read_site();
    co_await compare();
  } catch (...) {
    failure = std::current_exception();
  }
  co_await writer_.flush();
  if (failure) std::rethrow_exception(failure);

  end_.outcome = outcome();
  if (problems_ > 1) end_.message += fmt::format("; problems in all: {}", problems_);
  if (end_.outcome == Outcome::failed && problems_ == 0) end_.message = no_sitemap_;
  co_await settle_links();
  end_.took = Clock::now() - start;
  co_return end_;
}

Outcome Walk::outcome() const {
  if (accepted_ == 0) return Outcome::failed;
  return problems_ == 0 ? Outcome::complete : Outcome::incomplete;
}

Task<> Walk::read_site() {
  co_await node_.database.run([&](storage::Connection& db) {
    inventory_ = storage::take_inventory(db, settings_->id);
    documents_ = storage::load_documents(db, settings_->id);
    for (const auto& [url, document] : documents_) sitemap::recall_lastmods(document, inventory_);
  });

  for (const std::string& url : settings_->sitemap.urls) {
    if (const auto refusal = frontier_.add(url, 0)) problem("sitemap.urls", *refusal);
  }
  if (settings_->sitemap.urls.empty() || settings_->sitemap.follow_links == config::FollowLinks::always) {
    for (const std::string& origin : settings_->site.origins) co_await discover(origin);
  }
  while (std::optional<sitemap::Frontier::Next> next = frontier_.take()) co_await visit(std::move(*next));

  const auto missed = [](const auto& pair) { return pair.second.from_robots && !pair.second.reached; };
  if (!unread_robots_.empty() && std::ranges::any_of(documents_, missed)) {
    problem(unread_robots_, "it named sitemaps before, and now is refused or is a web page");
  }
}

Task<> Walk::discover(std::string origin) {
  const std::string url = origin + "/robots.txt";
  const Download robots =
      co_await fetcher_.get(url, [](const std::string&) { return sitemap::Validators{}; });
  std::optional<std::vector<std::string>> named;
  if (robots.has_document() && robots.answer.ok()) {
    co_await node_.cpu.run([&] {
      const std::string& body = robots.answer.body;
      const auto text = is_gzip(body) ? gunzip(body, kMaxRobotsBytes) : body.substr(0, kMaxRobotsBytes + 1);
      if (!text || text->size() > kMaxRobotsBytes) return;
      named = sitemap::sitemaps_in_robots(*text, robots.url);
      std::ranges::move(sitemap::robots_rules(*text, origin), std::back_inserter(robots_rules_));
    });
    if (!named) problem(url, "it is damaged, or larger than 16 MiB");
  } else if (!is_absent(robots.answer) && robots.answer.status != 204) {
    // It may name sitemaps that this walk will miss.
    problem(url, robots.failure());
    robots_failed_ = true;
  }
  if (!settings_->sitemap.urls.empty()) co_return;

  if (!named || named->empty()) {
    const int status = robots.answer.status;
    const bool page = status == 200 && ascii::trim(robots.answer.body).starts_with('<');
    if (page || (is_absent(robots.answer) && status != 404 && status != 410)) unread_robots_ = url;
    frontier_.add(origin + "/sitemap.xml", 0, true);
    co_return;
  }
  for (const std::string& each : *named) {
    if (const auto refusal = frontier_.add(each, 0)) problem(url, *refusal);
  }
}

Task<> Walk::visit(sitemap::Frontier::Next next) {
  const std::int64_t rules = sitemap::key_rules(settings_->site);
  bool conditional = false;
  Download download = co_await fetcher_.get(next.url, [&](const std::string& url) {
    const auto known = documents_.find(url);
    conditional =
        known != documents_.end() && may_ask_conditionally(known->second, inventory_, rules, wall_now());
    return conditional ? known->second.validators : sitemap::Validators{};
  });

  const bool unmodified = conditional && download.answer.status == 304;
  if (!unmodified && !download.has_document()) {
    if (is_absent(download.answer)) co_return missing(next, download.failure());
    co_return problem(next.url, download.failure());
  }
  if (download.url != next.url && !frontier_.reach(download.url)) co_return;
  if (!unmodified) co_return co_await read(std::move(download), std::move(next), conditional);

  sitemap::Document& document = documents_.at(download.url);
  co_await node_.cpu.run([&] { sitemap::mark_seen(document, inventory_); });
  co_await accept(document, next.depth);
}

Task<> Walk::read(Download download, sitemap::Frontier::Next next, bool conditional) {
  sitemap::Intake intake(settings_->site, settings_->render.interval, inventory_);
  sitemap::Reader reader(download.body(), [&](const sitemap::Location& location) { intake.add(location); });
  for (bool more = true; more;) {
    require_walker(node_);
    co_await node_.cpu.run([&] {
      for (int step = 0; more && step < kStepsPerTurn && intake.listings() < kBatchRows; ++step)
        more = reader.step();
    });
    if (!more || intake.listings() >= kBatchRows) co_await writer_.list(intake.take_listings());
  }
  std::string().swap(download.answer.body);

  const sitemap::Reading reading = reader.reading();
  const http::Headers& headers = download.answer.headers;
  sitemap::Validators validators;
  // A document with a fault is read again, so that its message stands until the fault is gone.
  const std::string warning = intake.foreign_warning();
  if (reading.outcome == Outcome::complete && !intake.overflowed() && warning.empty()) {
    validators = sitemap::validators_of(http::header(headers, "etag"), http::header(headers, "last-modified"),
                                        http::header(headers, "date"));
  }
  if (conditional || validators.empty()) end_.recurring_bytes += reading.bytes;
  // A site that answers every path with its app shell has no sitemap at a guessed one.
  if (reading.outcome == Outcome::failed && download.answer.ok()) co_return missing(next, reading.message);
  if (reading.outcome != Outcome::complete) problem(download.url, reading.message);
  if (reading.outcome == Outcome::failed) co_return;
  if (intake.overflowed()) {
    problem(download.url, fmt::format("the site has more than {} pages or {} sitemaps", sitemap::kMaxPages,
                                      sitemap::kMaxDocuments));
  }

  for (std::size_t reason = 0; reason < intake.skipped().size(); ++reason) {
    node_.metrics.sitemap_skipped(name_of(static_cast<KeyRefusal>(reason)))
        .Increment(static_cast<double>(intake.skipped()[reason]));
  }
  if (!warning.empty() && end_.warning.empty()) {
    end_.warning = fmt::format("{}: {}", download.url, warning);
    spdlog::warn("{}", end_.warning);
  }

  sitemap::Document& document = documents_[download.url];
  document.url = download.url;
  document.from_robots = next.depth == 0 && !next.guessed && settings_->sitemap.urls.empty();
  const WallTime now = wall_now();
  sitemap::Changes changes = co_await node_.cpu.run([&] { return intake.update(document, validators, now); });
  co_await writer_.store(document, std::move(changes));
  co_await accept(document, next.depth);
}

Task<> Walk::accept(sitemap::Document& document, int depth) {
  document.reached = true;
  ++accepted_;
  const std::optional<std::string> refusal = co_await node_.cpu.run([&] {
    std::optional<std::string> first;
    for (const std::string& child : document.children) {
      if (auto refused = frontier_.add(child, depth + 1); !first) first = std::move(refused);
    }
    return first;
  });
  if (refusal) problem(document.url, *refusal);
  co_await writer_.count({.sitemaps = 1, .urls = document.pages.size(), .skipped = document.skipped},
                         frontier_.waiting());
}

Task<> Walk::compare() {
  co_await writer_.flush();
  const bool complete = outcome() == Outcome::complete;
  const WallTime now = wall_now();
  sitemap::Comparison comparison = co_await node_.cpu.run(
      [&] { return sitemap::compare_site(documents_, inventory_, complete, settings_->sitemap.hold, now); });

  // Before the documents forget them, or a crash in between would start their hold again.
  co_await writer_.unlist(std::move(comparison.unlist));
  for (const sitemap::Document* document : comparison.changed) {
    co_await writer_.store(*document, {.pages_differ = !document->reached});
  }
  for (const sitemap::Document* document : comparison.forgotten) co_await writer_.forget(*document);

  if (comparison.held.empty()) co_return;
  const sitemap::Document& first = *comparison.held.front();
  spdlog::warn("{} lost {} of its {} URLs at once, so they stay listed until {} (sitemaps held: {})",
               first.url, first.departed.size(), first.believed,
               rfc3339(*first.held_since + settings_->sitemap.hold), comparison.held.size());
}

// Links are followed from the home pages, but not on a guess: a walk with problems may have missed a sitemap.
Task<> Walk::settle_links() {
  const bool has_sitemap = !documents_.empty() || !settings_->sitemap.urls.empty();
  if (robots_failed_ || (!has_sitemap && problems_ > 0)) co_return;
  const config::FollowLinks follow = settings_->sitemap.follow_links;
  const bool follows =
      follow == config::FollowLinks::always || (follow == config::FollowLinks::automatic && !has_sitemap);
  std::vector<UrlKey> homes;
  for (const std::string& origin : settings_->site.origins) {
    const auto key = settings_->site.key(origin + "/");
    const auto* home = std::get_if<UrlKey>(&key);
    if (follows && home != nullptr && sitemap::robots_allow(robots_rules_, home->url)) homes.push_back(*home);
  }
  co_await node_.database.run([&](storage::Connection& db) {
    storage::save_link_rules(db, settings_->site.id, {has_sitemap, robots_rules_});
    storage::add_links(db, settings_->site.id, std::nullopt, homes);
  });
  if (homes.empty()) co_return;
  node_.wakeups.announce(Topic::render);
  if (has_sitemap) co_return;
  end_.outcome = Outcome::complete;
  end_.message = "the site has no sitemap, so links are followed from its home page";
}

// An origin need not have a sitemap, but one that it had must not vanish unremarked.
void Walk::missing(const sitemap::Frontier::Next& next, const std::string& cause) {
  if (!next.guessed || documents_.contains(next.url)) return problem(next.url, cause);
  no_sitemap_ =
      fmt::format("robots.txt names no sitemap, nor is {} one ({}). Set sitemap.urls if the site has any",
                  next.url, cause);
}

void Walk::problem(const std::string& url, const std::string& cause) {
  spdlog::debug("{}: {}", url, cause);
  if (problems_++ == 0) end_.message = fmt::format("{}: {}", url, cause);
}

}  // namespace prerenderd
