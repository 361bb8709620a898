#pragma once

#include <list>
#include <memory>
#include <string>

#include "daemon/render/chromium/tab.h"
#include "http/loop.h"

namespace prerenderd::chromium {

// The tabs that wait for their next visit. A tab is wiped after its result has been handed over, so no
// crawler waits for that.
class TabPool {
 public:
  explicit TabPool(TaskGroup& tasks) : tasks_(tasks) {}

  // A clean tab of this browser for the purpose, or none. One that is being wiped is worth waiting for.
  Task<std::shared_ptr<Tab>> take(const Browser& browser, std::string purpose, Clock::time_point deadline);
  // Keeps the tab if it can be used again, and at most `most` in all. It ends the render that its browser
  // counts.
  void put_back(std::shared_ptr<Tab> tab, std::size_t most);
  // Closes tabs that have waited too long, or whose browser is going. Returns after stop().
  Task<> run();
  void stop();

 private:
  struct Entry {
    std::shared_ptr<Tab> tab;
    Clock::time_point since = Clock::now();
    bool wiped = false;
  };

  Task<> wipe_or_close(std::shared_ptr<Entry> entry);
  void close_surplus(std::size_t most);

  TaskGroup& tasks_;
  std::list<std::shared_ptr<Entry>> idle_;  // the latest first, so that spare ones grow old
  Signal changed_;
  Signal stopped_;
};

}  // namespace prerenderd::chromium
