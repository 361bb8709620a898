#pragma once

#include <nlohmann/json.hpp>

#include <stdexcept>
#include <string>
#include <string_view>

#include "daemon/admin/reports.h"
#include "daemon/refresher.h"
#include "daemon/render/completer.h"
#include "http/admission.h"

// What the admin API's calls are written with.
namespace prerenderd::admin {

struct Services {
  Node& node;
  http::Admission& admission;
  Refresher& refresher;
  Claims& claims;
  Completer& completer;
  Reports& reports;
};

// Ends a call with `{"error": what}`.
struct Refusal : std::runtime_error {
  Refusal(int code, const std::string& what) : std::runtime_error(what), status(code) {}
  int status;
};

struct Call {
  Services& services;
  const http::Request& request;
  http::TrafficClass traffic_class;
  std::string_view id;  // the last part of a path such as /v1/invalidations/{id}
  nlohmann::json body;

  // These throw Refusal.
  Task<http::Slot> enter(http::Gate gate) const;
  std::string parameter(std::string_view name) const;  // "" if absent
  UrlKey key(std::string_view url) const;
};

// The member `name` of an object, of the type that `is` tests for. Throws Refusal if it is anything else;
// gives `fallback` if it is absent and there is one.
const nlohmann::json& member(const nlohmann::json& object, const std::string& name,
                             bool (nlohmann::json::*is)() const noexcept,
                             const nlohmann::json* fallback = nullptr);
std::string text_member(const nlohmann::json& object, const std::string& name,
                        const char* fallback = nullptr);
std::int64_t integer_member(const nlohmann::json& object, const std::string& name, std::int64_t least,
                            std::int64_t most, std::optional<std::int64_t> fallback = std::nullopt);
const nlohmann::json& list_member(const nlohmann::json& object, const std::string& name, std::size_t most);

http::Response json_response(int status, const nlohmann::json& body);

}  // namespace prerenderd::admin
