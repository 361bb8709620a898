#include "daemon/bodies/s3.h"

#include <fmt/ranges.h>
#include <openssl/sha.h>

#include <array>

#include "scheduler/render/capture.h"

namespace prerenderd::s3 {
namespace {

// The rest of an error may quote the request's keys.
std::string error_code_in(const http::Fetched& answer) {
  static const Pattern kCode(R"(<Code>(\w{1,80})</Code>)");
  const auto parts = kCode.captures(answer.body);
  return parts ? parts->at(1) : "";
}

}  // namespace

std::string digest_of(std::string_view bytes) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), digest.data());
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

http::Fetch request(const config::Settings& settings, std::string_view method, const Object& object,
                    Duration timeout, std::string_view content) {
  static const std::string kOfNothing = digest_of("");
  const auto& keys = settings.snapshots;
  // The store checks the content against this header, so an object cannot differ from its name.
  http::Fetch fetch{
      .method = std::string(method),
      .url = fmt::format("{}/{}/{}.gz", object.store.endpoint, object.store.location, object.digest),
      .headers = {{"x-amz-content-sha256", method == "PUT" ? object.digest : kOfNothing}},
      .body = std::string(content),
      .timeout = timeout,
      .max_bytes = 2 * kMaxSnapshotBytes,
      .decompress = false,
      .signature = {object.store.region + ":s3", keys.access_key_id.reveal(),
                    keys.secret_access_key.reveal()}};
  if (method != "GET") fetch.headers.emplace_back("content-type", "application/gzip");
  if (!keys.session_token.empty())
    fetch.headers.emplace_back("x-amz-security-token", keys.session_token.reveal());
  return fetch;
}

bool is_lost(const http::Fetched& answer) {
  return answer.ok() && answer.status == 404 && error_code_in(answer) == "NoSuchKey";
}

std::optional<std::string> failure_of(const http::Fetched& answer) {
  if (!answer.ok()) return answer.error;
  if (answer.status / 100 == 2) return std::nullopt;
  const std::string code = error_code_in(answer);
  return fmt::format("status {}{}{}", answer.status, code.empty() ? "" : ", ", code);
}

}  // namespace prerenderd::s3
