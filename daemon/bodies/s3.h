#pragma once

#include "config/settings.h"
#include "http/client.h"

// The three calls of the S3 protocol that a store needs. libcurl signs them.
namespace prerenderd::s3 {

std::string digest_of(std::string_view bytes);

// `method` is GET, PUT or DELETE, and only a PUT has `content`.
http::Fetch request(const config::Settings& settings, std::string_view method, const Object& object,
                    Duration timeout, std::string_view content = {});

// Whether the store says that it has the bucket, but not the object.
bool is_lost(const http::Fetched& answer);

// Nothing if the call did what was asked.
std::optional<std::string> failure_of(const http::Fetched& answer);

}  // namespace prerenderd::s3
