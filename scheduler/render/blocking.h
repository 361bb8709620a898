#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace prerenderd {

enum class Resource { document, data, script, style, image, media, font, beacon, other };

enum class Block { no, type, tracker };

// Whether a page's request for a normalised URL is kept from the network. `block` is render.block.
// A configured origin (`own`) is never taken for a tracker.
Block block_for(Resource resource, std::string_view url, bool own, std::span<const std::string> block);

// True if one of the origins has this host and port. Such a host may have a private address.
bool is_configured_endpoint(std::span<const std::string> origins, std::string_view host, std::uint16_t port);

}  // namespace prerenderd
