#include "daemon/render/chromium/tab_pool.h"

#include <algorithm>

namespace prerenderd::chromium {
namespace {

// Each holds a process. The browser itself drops scripts that were not used for about this long.
constexpr Duration kLongestIdle = 5min;
constexpr Duration kTidyEvery = 30s;

Task<> close_tab(std::shared_ptr<Tab> tab) {
  co_await tab->close();
}

}  // namespace

Task<std::shared_ptr<Tab>> TabPool::take(const Browser& browser, std::string purpose,
                                         Clock::time_point deadline) {
  const auto fits = [&](const auto& entry) {
    return entry->tab->browser().get() == &browser && entry->tab->purpose() == purpose &&
           entry->tab->reusable();
  };
  auto found = std::ranges::find_if(idle_, [&](const auto& entry) { return entry->wiped && fits(entry); });
  if (found == idle_.end()) found = std::ranges::find_if(idle_, fits);
  if (found == idle_.end()) co_return nullptr;
  const auto entry = *found;
  idle_.erase(found);

  co_await changed_.wait_until([&] { return entry->wiped; }, deadline);
  if (entry->wiped && entry->tab->reusable()) co_return entry->tab;
  tasks_.spawn("closing a tab", close_tab(entry->tab));
  co_return nullptr;
}

void TabPool::put_back(std::shared_ptr<Tab> tab, std::size_t most) {
  const auto entry = std::make_shared<Entry>(std::move(tab));
  if (entry->tab->reusable()) idle_.push_front(entry);
  tasks_.spawn("wiping a tab", wipe_or_close(entry));
  close_surplus(most);
}

Task<> TabPool::wipe_or_close(std::shared_ptr<Entry> entry) {
  Tab& tab = *entry->tab;
  if (tab.reusable()) co_await tab.wipe();
  entry->wiped = true;
  changed_.notify();
  if (!tab.reusable()) {
    idle_.remove(entry);
    co_await tab.close();
  }
  tab.browser()->end_render();
}

void TabPool::close_surplus(std::size_t most) {
  std::size_t kept = 0;
  std::erase_if(idle_, [&](const auto& entry) {
    if (entry->tab->reusable() && Clock::now() < entry->since + kLongestIdle && ++kept <= most) return false;
    tasks_.spawn("closing a tab", close_tab(entry->tab));
    return true;
  });
}

Task<> TabPool::run() {
  while (!co_await stopped_.wait(0, Clock::now() + kTidyEvery)) close_surplus(idle_.size());
  idle_.clear();
}

void TabPool::stop() {
  stopped_.notify();
}

}  // namespace prerenderd::chromium
