#pragma once

#include <string>
#include <string_view>

namespace prerenderd {

// The value of the webhook-signature header of Standard Webhooks. A secret that starts with "whsec_" goes on
// in base64, and any other is the key as it stands.
std::string sign_webhook(std::string_view secret, std::string_view id, std::string_view timestamp,
                         std::string_view body);

}  // namespace prerenderd
