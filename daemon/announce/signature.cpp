#include "daemon/announce/signature.h"

#include <fmt/format.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>

#include <algorithm>
#include <array>
#include <vector>

namespace prerenderd {
namespace {

using Bytes = std::vector<unsigned char>;

Bytes key_of(std::string_view secret) {
  constexpr std::string_view kPrefix = "whsec_";
  if (!secret.starts_with(kPrefix)) return {secret.begin(), secret.end()};
  Bytes text(secret.begin() + kPrefix.size(), secret.end());
  while (text.size() % 4 != 0) text.push_back('=');
  Bytes key(text.size());
  // OpenSSL counts a byte for each '=' too.
  const auto size =
      EVP_DecodeBlock(key.data(), text.data(), static_cast<int>(text.size())) - std::ranges::count(text, '=');
  if (size <= 0)
    throw std::runtime_error("notify.webhook_secret starts with whsec_, but does not go on in base64");
  key.resize(size);
  return key;
}

}  // namespace

std::string sign_webhook(std::string_view secret, std::string_view id, std::string_view timestamp,
                         std::string_view body) {
  const Bytes key = key_of(secret);
  const std::string text = fmt::format("{}.{}.{}", id, timestamp, body);
  const Bytes content(text.begin(), text.end());
  std::array<unsigned char, 32> digest{};
  if (HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()), content.data(), content.size(),
           digest.data(), nullptr) == nullptr)
    throw std::runtime_error("OpenSSL could not sign the webhook");
  std::array<unsigned char, 45> encoded{};
  const int size = EVP_EncodeBlock(encoded.data(), digest.data(), digest.size());
  return "v1," + std::string(encoded.begin(), encoded.begin() + size);
}

}  // namespace prerenderd
