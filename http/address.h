#pragma once

#include <string_view>

namespace prerenderd::http {

// Whether a numeric IPv4 or IPv6 address (brackets and a zone are allowed) is anything but a public host:
// loopback, private, link-local, shared, unspecified, multicast or reserved, also inside an IPv6 wrapping.
// Text that is not an address counts as private, so that a guard fails closed.
bool is_private_address(std::string_view numeric);

}  // namespace prerenderd::http
