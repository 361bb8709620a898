#include "scheduler/sitemap/census.h"

#include <utility>

namespace prerenderd::sitemap {

Census::Entry& Census::slot(TargetId id) {
  const std::size_t mask = slots_.size() - 1;
  std::size_t at = static_cast<std::size_t>(id) & mask;
  while (slots_[at].used && slots_[at].id != id) at = (at + 1) & mask;
  return slots_[at];
}

Census::Entry& Census::operator[](TargetId id) {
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

Census::Entry* Census::find(TargetId id) {
  Entry& entry = slot(id);
  return entry.used ? &entry : nullptr;
}

}  // namespace prerenderd::sitemap
