#include "daemon/render/chromium/resolver.h"

#include <netdb.h>

#include <array>

#include "scheduler/base/time.h"

namespace prerenderd::chromium {
namespace {

// Third parties' names can be slow to fail, and must leave threads for the site's own.
constexpr int kThreads = 8;
constexpr std::size_t kMaxPending = 256;
constexpr std::size_t kMaxKept = 1024;
constexpr Duration kKeepFor = 30s;

std::vector<std::string> addresses_of(const std::string& host, int flags) {
  const addrinfo hints{.ai_flags = flags, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  std::vector<std::string> addresses;
  if (getaddrinfo(host.c_str(), nullptr, &hints, &first) != 0) return addresses;
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, freeaddrinfo);
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    std::array<char, NI_MAXHOST> text{};
    if (getnameinfo(entry->ai_addr, entry->ai_addrlen, text.data(), text.size(), nullptr, 0,
                    NI_NUMERICHOST) == 0) {
      addresses.emplace_back(text.data());
    }
  }
  return addresses;
}

}  // namespace

struct Resolver::Lookup {
  std::vector<std::string> addresses;
  Clock::time_point expires = Clock::time_point::max();
  Signal done;
};

Resolver::Resolver(Loop& loop) : pool_(loop, kThreads, kMaxPending) {}

Task<std::vector<std::string>> Resolver::resolve(std::string host) {
  if (auto numeric = addresses_of(host, AI_NUMERICHOST); !numeric.empty()) co_return numeric;
  if (const auto found = lookups_.find(host);
      found != lookups_.end() && Clock::now() < found->second->expires) {
    const auto shared = found->second;
    co_await shared->done.wait(0, Clock::time_point::max());
    co_return shared->addresses;
  }
  if (pool_.pending() >= kMaxPending) co_return std::vector<std::string>();
  if (lookups_.size() >= kMaxKept) lookups_.clear();

  const auto lookup = lookups_[host] = std::make_shared<Lookup>();
  lookup->addresses = co_await pool_.run([&host] { return addresses_of(host, 0); });
  lookup->expires = Clock::now() + (lookup->addresses.empty() ? Duration(1s) : kKeepFor);
  lookup->done.notify();
  co_return lookup->addresses;
}

}  // namespace prerenderd::chromium
