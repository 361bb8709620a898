#include "scheduler/source/reach.h"

#include <libpsl.h>

#include <algorithm>

#include "scheduler/base/pattern.h"

namespace prerenderd {
namespace {

// Such as "shop.co.uk" or "shop.vercel.app". Empty for an address, or a name that only a private network
// knows.
std::string registrable_domain(std::string_view origin) {
  static const Pattern kPrivate(R"(^\[|\.(\d+|localhost|local|internal|lan|home\.arpa)\.?$)");
  const std::string_view authority = origin.substr(origin.find("//") + 2);
  const std::string host(authority.substr(0, authority.find(':')));
  const char* domain = kPrivate.matches(host) ? nullptr : psl_registrable_domain(psl_builtin(), host.c_str());
  return domain != nullptr ? domain : "";
}

}  // namespace

Reach Reaches::of(std::string_view origin) const {
  if (std::ranges::find(named, origin) != named.end()) return Reach::named;
  const std::string domain = registrable_domain(origin);
  if (domain.empty()) return Reach::none;
  if (std::ranges::find(site, domain, registrable_domain) != site.end()) return Reach::related;
  return other_origins ? Reach::metered : Reach::none;
}

}  // namespace prerenderd
