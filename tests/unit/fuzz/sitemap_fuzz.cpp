#include <cstdint>
#include <cstdlib>

#include "scheduler/base/ascii.h"
#include "scheduler/sitemap/reader.h"
#include "scheduler/url/site.h"

namespace {

void require(bool holds) {
  if (!holds) std::abort();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace prerenderd;
  static const Site site{.origins = {"https://shop.example"}};

  std::size_t locations = 0;
  const sitemap::Body body{{reinterpret_cast<const char*>(data), size}, "https://shop.example/a/sitemap.xml"};
  const sitemap::Reading reading = sitemap::read_whole(body, [&](const sitemap::Location& location) {
    ++locations;
    require(!location.url.empty() && std::ranges::none_of(location.url, ascii::is_control));
    const auto keyed = site.key(location.url);
    if (const auto* key = std::get_if<UrlKey>(&keyed)) require(site.key(key->url) == keyed);
  });
  require(reading.message.empty() == (reading.outcome == sitemap::Outcome::complete));
  require(reading.outcome != sitemap::Outcome::failed || locations == 0);
  return 0;
}
