#include "scheduler/sitemap/inventory.h"

#include <utility>

namespace prerenderd::sitemap {

Inventory::Entry& Inventory::slot(TargetId id) {
  const std::size_t mask = slots_.size() - 1;
  std::size_t at = static_cast<std::size_t>(id) & mask;
  while (slots_[at].used && slots_[at].id != id) at = (at + 1) & mask;
  return slots_[at];
}

Inventory::Entry& Inventory::operator[](TargetId id) {
  if (size_ * 4 >= slots_.size() * 3) {
    for (const Entry& entry : std::exchange(slots_, std::vector<Entry>(slots_.size() * 2))) {
      if (entry.used) slot(entry.id) = entry;
    }
  }
  Entry& entry = slot(id);
  if (!entry.used) {
    entry = {.id = id, .used = true};
    ++size_;
  }
  return entry;
}

Inventory::Entry* Inventory::find(TargetId id) {
  Entry& entry = slot(id);
  return entry.used ? &entry : nullptr;
}

}  // namespace prerenderd::sitemap
