#include "daemon/render/chromium/messages.h"

#include <fmt/format.h>

#include <array>

#include "scheduler/base/headers.h"

namespace prerenderd::chromium {
namespace {

struct Profile {
  int width;
  int height;
  bool touch;
  std::string_view system;
  std::string_view mobile_token;
};

// In the order of Device.
constexpr std::array kProfiles{Profile{1440, 900, false, "X11; Linux x86_64", ""},
                               Profile{412, 915, true, "Linux; Android 10; K", "Mobile "},
                               Profile{820, 1180, true, "Linux; Android 10; K", ""}};

}  // namespace

Resource resource_of(std::string_view type) {
  if (type == "Document") return Resource::document;
  if (type == "XHR" || type == "Fetch") return Resource::data;
  if (type == "Script") return Resource::script;
  if (type == "Stylesheet") return Resource::style;
  if (type == "Image") return Resource::image;
  if (type == "Media" || type == "TextTrack") return Resource::media;
  if (type == "Font") return Resource::font;
  if (type == "Ping" || type == "CSPViolationReport") return Resource::beacon;
  return Resource::other;
}

Headers headers_of(const Json& headers) {
  Headers found;
  for (const auto& [key, entry] : headers.items()) {
    if (entry.is_object()) {
      found.emplace_back(lower_case(entry.value("name", "")), entry.value("value", ""));
    } else if (entry.is_string()) {
      found.emplace_back(lower_case(key), entry);
    }
  }
  return found;
}

Json header_list(const Headers& headers) {
  Json list = Json::array();
  for (const auto& [name, value] : headers) list.push_back({{"name", name}, {"value", value}});
  return list;
}

std::string response_body_of(const Json& result) {
  const auto& body = result.at("body").get_ref<const std::string&>();
  return result.value("base64Encoded", false) ? from_base64(body) : body;
}

std::string request_body_of(const Json& request) {
  std::string body;
  for (const Json& part : request.value("postDataEntries", Json::array())) {
    body += from_base64(part.value("bytes", ""));
  }
  return body;
}

std::string canned_reply(int status, Headers headers, std::string_view base64_body) {
  std::erase_if(headers, [](const auto& header) {
    return header.first == "content-encoding" || header.first == "content-length" ||
           header.first == "transfer-encoding";
  });
  return fmt::format(R"("responseCode":{},"responseHeaders":{},"body":"{}")", status,
                     to_text(header_list(headers)), base64_body);
}

Json screen_of(Device device) {
  const Profile& profile = kProfiles.at(static_cast<std::size_t>(device));
  // Laid out at full size, and painted tiny.
  return {{"width", profile.width},
          {"height", profile.height},
          {"screenWidth", profile.width},
          {"screenHeight", profile.height},
          {"deviceScaleFactor", 1},
          {"mobile", profile.touch},
          {"scale", 0.01}};
}

Json user_agent_of(Device device, std::string_view major_version, std::string_view languages) {
  const Profile& profile = kProfiles.at(static_cast<std::size_t>(device));
  const Json brand{{"brand", "Chromium"}, {"version", major_version}};
  return {{"userAgent", fmt::format("Mozilla/5.0 ({}) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/{}.0.0.0 "
                                    "{}Safari/537.36 Prerender (prerenderd)",
                                    profile.system, major_version, profile.mobile_token)},
          {"acceptLanguage", languages},
          {"platform", profile.touch ? "Linux armv81" : "Linux x86_64"},
          {"userAgentMetadata",
           {{"brands", Json::array({brand})},
            {"platform", profile.touch ? "Android" : "Linux"},
            {"platformVersion", ""},
            {"architecture", ""},
            {"model", ""},
            {"mobile", !profile.mobile_token.empty()}}}};
}

}  // namespace prerenderd::chromium
