#include "scheduler/sitemap/comparison.h"

#include <algorithm>
#include <functional>
#include <iterator>

namespace prerenderd::sitemap {
namespace {

// Below this, losing more than half is an ordinary edit.
constexpr std::size_t kFewestToHold = 5;

bool is_sudden(std::size_t lost, std::size_t had) {
  return had >= kFewestToHold && lost * 2 > had;
}

bool is_lost(const Inventory::Entry& entry) {
  return entry.standing == Standing::listed && !entry.seen;
}

// A document that nothing leads to any more has lost all its pages.
void abandon(Document& document) {
  std::vector<Page> all;
  std::ranges::merge(document.pages, document.departed, std::back_inserter(all), {}, &Page::id, &Page::id);
  document.believed = std::max(document.believed, document.pages.size());
  document.departed = std::move(all);
  document.pages.clear();
  document.validators = {};
}

}  // namespace

Comparison compare_site(Documents& documents, Inventory& inventory, bool complete, Duration hold,
                        WallTime now) {
  const auto lost = [&](const Page& page) {
    const Inventory::Entry* const entry = inventory.find(page.id);
    return entry && is_lost(*entry);
  };
  const bool site_shrank =
      is_sudden(std::ranges::count_if(inventory.slots(), is_lost),
                std::ranges::count(inventory.slots(), Standing::listed, &Inventory::Entry::standing));

  Comparison result;
  for (auto& [url, document] : documents) {
    const auto state = [&] {
      return std::tuple(document.pages.size(), document.departed.size(), document.believed,
                        document.held_since);
    };
    const auto before = state();
    if (complete && !document.reached) abandon(document);
    std::erase_if(document.departed, std::not_fn(lost));

    if (document.departed.empty()) {
      document.held_since.reset();
    } else if (complete) {
      const bool sudden = site_shrank || is_sudden(document.departed.size(), document.believed);
      document.held_since = document.held_since.value_or(now);
      if (!sudden || now - *document.held_since >= hold) {
        document.held_since.reset();
        document.departed.clear();
      }
    }
    if (document.departed.empty()) document.believed = document.pages.size();
    if (document.held_since) result.held.push_back(&document);
    for (const Page& page : document.departed) inventory[page.id].held = true;

    if (!document.reached && document.departed.empty() && std::ranges::none_of(document.pages, lost)) {
      result.forgotten.push_back(&document);
    } else if (state() != before) {
      result.changed.push_back(&document);
    }
  }

  if (!complete) return result;
  for (const Inventory::Entry& entry : inventory.slots()) {
    if (is_lost(entry) && !entry.held) result.unlist.push_back(entry.id);
  }
  std::ranges::sort(result.unlist);
  return result;
}

}  // namespace prerenderd::sitemap
