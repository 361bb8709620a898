#pragma once

#include <string>

#include "config/settings.h"

// What `doctor` checks. None of them changes the database or state_dir.
namespace prerenderd {

struct Finding {
  enum class Result { ok, skipped, warning, failed };
  Result result = Result::ok;
  std::string detail;
  std::string remedy;
};

Finding check_state_dir(const config::Settings& settings);
Finding check_listeners(const config::Settings& settings);

struct DatabaseFindings {
  Finding database;
  Finding notifications;
};
DatabaseFindings check_database(const config::Settings& settings);

// It writes one small object, reads it and deletes it.
Finding check_store(const config::Settings& settings);

Finding check_browser(const config::Settings& settings);

// These take the settings of one site.
Finding check_indexnow(const config::Settings& settings);
// Sets `page` to the first target that it finds.
Finding check_sitemap(const config::Settings& settings, std::string& page);

Finding check_render(const config::Settings& settings, const std::string& page);

}  // namespace prerenderd
