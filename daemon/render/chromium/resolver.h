#pragma once

#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "http/loop.h"
#include "http/worker_pool.h"

namespace prerenderd::chromium {

// Looks names up for the address guard. Every tab connects for itself, so answers are kept for a short
// while, and those who ask at once share one lookup.
class Resolver {
 public:
  explicit Resolver(Loop& loop);

  // Numeric addresses in the order to try them; none if the name has none.
  Task<std::vector<std::string>> resolve(std::string host);

 private:
  struct Lookup;

  WorkerPool pool_;
  std::unordered_map<std::string, std::shared_ptr<Lookup>> lookups_;
};

}  // namespace prerenderd::chromium
