#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "daemon/node/node.h"
#include "daemon/node/role.h"
#include "scheduler/base/merge_batch.h"

namespace prerenderd {

// When a Batcher flushes, apart from what it holds.
class Flusher {
 public:
  virtual ~Flusher() = default;

  // Flushes now. True once all that was added before this call is stored; false at the deadline.
  Task<bool> flush(Instant deadline);
  // Flushes `interval` after the first job of each batch, until the node stops; then once more.
  Task<> run();

 protected:
  Flusher(Node& node, std::string_view name, Duration interval);

  bool note_added(bool accepted);
  virtual std::size_t size() const = 0;
  // Stores what is held. If that throws, the jobs are held again.
  virtual Task<> hand_off() = 0;

 private:
  Task<bool> flush_once();

  Node& node_;
  std::string_view name_;
  Duration interval_;
  std::uint64_t added_ = 0;
  std::uint64_t taken_ = 0;
  std::uint64_t stored_ = 0;
  bool demanded_ = false;
  bool flushing_ = false;
  bool failing_ = false;
  Signal work_;
  Signal flushed_;
};

// A merge batch on its way to the database. `name` is a value of the `batch` label.
template <class Key, class Payload>
class Batcher : public Flusher {
 public:
  using Jobs = std::vector<typename MergeBatch<Key, Payload>::Job>;
  using Store = std::function<Task<>(const Jobs&)>;

  Batcher(Node& node, std::string_view name, std::size_t capacity, Duration interval, Store store)
      : Flusher(node, name, interval), batch_(capacity), store_(std::move(store)) {}

  // False, and counted, if the batch is full.
  bool add(Key key, Payload payload, int priority = 0) {
    return note_added(batch_.add(std::move(key), std::move(payload), priority));
  }
  std::size_t size() const override { return batch_.size(); }

 private:
  Task<> hand_off() override {
    Jobs jobs = batch_.take();
    try {
      co_await store_(jobs);
      batch_.stored();
    } catch (...) {
      batch_.restore(std::move(jobs));
      throw;
    }
  }

  MergeBatch<Key, Payload> batch_;
  Store store_;
};

}  // namespace prerenderd
