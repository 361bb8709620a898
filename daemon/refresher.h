#pragma once

#include <vector>

#include "daemon/node/batcher.h"

namespace prerenderd {

// Makes targets due now on request, and creates them if need be.
class Refresher : public Role {
 public:
  explicit Refresher(Node& node);

  // True once stored; false if the batch is full or the database did not take it in time.
  Task<bool> refresh(std::vector<UrlKey> keys);
  Task<> run() override { return batch_.run(); }

 private:
  struct Refresh {
    UrlKey key;
    void merge(const Refresh& /*later*/) {}
  };
  Task<> store(const Batcher<TargetId, Refresh>::Jobs& jobs);

  Node& node_;
  Batcher<TargetId, Refresh> batch_;
};

}  // namespace prerenderd
