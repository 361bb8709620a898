#pragma once

#include <string>
#include <string_view>

#include "daemon/render/chromium/devtools.h"
#include "scheduler/render/blocking.h"
#include "scheduler/render/capture.h"
#include "scheduler/render/device.h"

// Our values as the DevTools protocol spells them, and back.
namespace prerenderd::chromium {

Resource resource_of(std::string_view type);

// From either form that the protocol has: an object, or a list of names and values.
Headers headers_of(const Json& headers);
Json header_list(const Headers& headers);

// The bytes in a reply to Fetch.getResponseBody, and those that a paused request would send.
std::string response_body_of(const Json& result);
std::string request_body_of(const Json& request);

// The parameters of Fetch.fulfillRequest after the request's id, as text.
std::string canned_reply(int status, Headers headers, std::string_view base64_body);

Json screen_of(Device device);
Json user_agent_of(Device device, std::string_view major_version, std::string_view languages);

}  // namespace prerenderd::chromium
