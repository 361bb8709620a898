#pragma once

#include <string>
#include <vector>

#include "scheduler/render/capture.h"
#include "scheduler/url/site.h"

namespace prerenderd::sitemap {

// Finding a site's pages by their links, where no sitemap lists them.

// Calendars and filters make addresses without end. These bounds, and the form of the address, keep them out.
inline constexpr int kMaxLinkDepth = 12;
inline constexpr std::size_t kMaxLinksPerPage = 1000;
inline constexpr int kMaxLinkedPages = 50'000;

// The site's pages that a snapshot links or redirects to, and that may be followed.
std::vector<UrlKey> links_in(const Capture& capture, std::string_view url, const Site& site);

// The lines of a robots.txt that bind us, each as "+PATTERN" or "-PATTERN" after the origin.
std::vector<std::string> robots_rules(std::string_view robots, std::string_view origin);

// The longest rule that matches decides, and Allow wins a tie, as in RFC 9309.
bool robots_allow(const std::vector<std::string>& rules, std::string_view url);

}  // namespace prerenderd::sitemap
