#pragma once

#include <cstddef>
#include <list>
#include <unordered_map>
#include <utility>

namespace prerenderd {

// Values with a size in bytes. Past the capacity, the least recently used leave.
template <class Key, class Value, class Hash = std::hash<Key>>
class Lru {
 public:
  explicit Lru(std::size_t capacity) : capacity_(capacity) {}

  // Null if absent. Pointers hold until the next put() or erase().
  Value* peek(const Key& key) {
    const auto found = index_.find(key);
    return found == index_.end() ? nullptr : &found->second->value;
  }

  Value* use(const Key& key) {
    const auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    order_.splice(order_.begin(), order_, found->second);
    return &found->second->value;
  }

  // Replacing a value is not a use. One that could never fit displaces nothing but its predecessor.
  void put(const Key& key, Value value, std::size_t bytes) {
    if (bytes > capacity_) return erase(key);
    const auto [place, added] = index_.try_emplace(key);
    if (added) place->second = order_.insert(order_.begin(), Item{key});
    place->second->value = std::move(value);
    bytes_ += bytes;
    bytes_ -= std::exchange(place->second->bytes, bytes);
    while (bytes_ > capacity_) erase(Key(order_.back().key));
  }

  void erase(const Key& key) {
    const auto found = index_.find(key);
    if (found == index_.end()) return;
    bytes_ -= found->second->bytes;
    order_.erase(found->second);
    index_.erase(found);
  }

  template <class Visit>
  void for_each(Visit visit) {
    for (Item& item : order_) visit(item.key, item.value);
  }

  std::size_t bytes() const { return bytes_; }

 private:
  struct Item {
    Key key;
    Value value{};
    std::size_t bytes = 0;
  };

  std::size_t capacity_;
  std::size_t bytes_ = 0;
  std::list<Item> order_;
  std::unordered_map<Key, typename std::list<Item>::iterator, Hash> index_;
};

}  // namespace prerenderd
