#include "scheduler/sitemap/document.h"

#include <algorithm>

namespace prerenderd::sitemap {

std::int64_t key_rules(const Site& site) {
  std::string text;
  for (const std::string& origin : site.origins) text.append(origin).append("\n");
  for (const Route& route : site.routes) {
    text.append(route.path.expression()).append(route.exclude ? "\n-" : "\n+");
    if (route.keep_params) {
      text += '?';
      for (const std::string& name : *route.keep_params) text.append(name).append("&");
    }
    text += '\n';
  }
  return stable_hash(text);
}

Validators validators_of(std::string_view etag, std::string_view last_modified, std::string_view date) {
  const auto sendable = [](std::string_view value) {
    const auto plain = [](char c) { return c >= ' ' && c <= '~'; };
    return std::string(value.size() <= 1024 && std::ranges::all_of(value, plain) ? value : "");
  };
  // A file written in the second of the answer can change again with no change to its time.
  return {sendable(etag), sendable(last_modified == date ? "" : last_modified)};
}

bool may_ask_conditionally(const Document& document, Inventory& inventory, std::int64_t rules, WallTime now) {
  if (document.validators.empty() || document.keyed_by != rules || now - document.read_at >= 24h)
    return false;
  return std::ranges::all_of(document.pages, [&](const Page& page) {
    const Inventory::Entry* const entry = inventory.find(page.id);
    return entry && (entry->standing == Standing::listed || entry->seen);
  });
}

void recall_lastmods(const Document& document, Inventory& inventory) {
  for (const auto* list : {&document.pages, &document.departed}) {
    for (const Page& page : *list) {
      if (page.lastmod == kNoLastmod) continue;
      if (Inventory::Entry* const entry = inventory.find(page.id)) {
        entry->lastmod = std::max(entry->lastmod, page.lastmod);
      }
    }
  }
}

void mark_seen(const Document& document, Inventory& inventory) {
  for (const Page& page : document.pages) inventory[page.id].seen = true;
}

}  // namespace prerenderd::sitemap
