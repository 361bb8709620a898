#pragma once

#include <functional>
#include <string>
#include <vector>

#include "config/settings.h"
#include "config/value.h"

namespace prerenderd::config {

// How one setting is read and described.
struct Kind {
  std::string accepts;                                  // its type and bounds, in words
  std::function<void(Settings&, const Value&)> assign;  // throws Unfit
  // Copies the setting, and tells whether it differed.
  std::function<bool(Settings& to, Settings& from)> copy;
  bool secret = false;
};

enum class OnReload { restart, applied };

struct Entry {
  std::string key;
  std::string fallback;  // the default as --set would take it; empty means none, or computed
  Kind kind;
  OnReload on_reload;
  std::string help;
};

// Keys that begin so are also keys of each of [[sites]].
inline constexpr std::string_view kSitePrefix = "site.";

const std::vector<Entry>& table();

// docs/settings.md's table.
std::string reference();

}  // namespace prerenderd::config
