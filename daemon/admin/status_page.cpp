#include "daemon/admin/status_page.h"

#include <array>

namespace prerenderd::admin {
namespace {

struct File {
  std::string_view path;
  const char* type;
  std::string_view text;
};

constexpr const char* kScript = "text/javascript; charset=utf-8";
constexpr std::array kFiles{
    File{
        "/",
        "text/html; charset=utf-8",
#include "embedded/daemon/admin/page/index.html.inc"
    },
    File{
        "/page.css",
        "text/css; charset=utf-8",
#include "embedded/daemon/admin/page/page.css.inc"
    },
    File{
        "/api.mjs",
        kScript,
#include "embedded/daemon/admin/page/api.mjs.inc"
    },
    File{
        "/chart.mjs",
        kScript,
#include "embedded/daemon/admin/page/chart.mjs.inc"
    },
    File{
        "/overview.mjs",
        kScript,
#include "embedded/daemon/admin/page/overview.mjs.inc"
    },
    File{
        "/show.mjs",
        kScript,
#include "embedded/daemon/admin/page/show.mjs.inc"
    },
    File{
        "/status.mjs",
        kScript,
#include "embedded/daemon/admin/page/status.mjs.inc"
    },
    File{
        "/target.mjs",
        kScript,
#include "embedded/daemon/admin/page/target.mjs.inc"
    },
    File{
        "/views.mjs",
        kScript,
#include "embedded/daemon/admin/page/views.mjs.inc"
    },
};

// The page quotes sites. Should their text ever be taken for markup, it still runs and loads nothing.
constexpr const char* kPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

}  // namespace

std::optional<http::Response> status_page_file(std::string_view path) {
  for (const File& file : kFiles) {
    if (file.path != path) continue;
    return http::Response{.headers = {{"content-type", file.type},
                                      {"content-security-policy", kPolicy},
                                      {"x-content-type-options", "nosniff"},
                                      {"cache-control", "no-cache"}},
                          .body = std::string(file.text)};
  }
  return std::nullopt;
}

}  // namespace prerenderd::admin
