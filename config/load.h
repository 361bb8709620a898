#pragma once

#include <map>
#include <string>
#include <vector>

#include "config/settings.h"

namespace prerenderd::config {

// From weakest to strongest.
struct Inputs {
  std::string file;
  std::map<std::string, std::string>
      environment;  // also names $CREDENTIALS_DIRECTORY, of one file per secret
  std::string site_url;
  std::vector<std::string> overrides;  // KEY=VALUE
  bool needs_site = true;              // a command that only calls the admin API does not
};

struct Loaded {
  Settings settings;
  std::vector<std::string> errors;  // each names its place and key
};

std::map<std::string, std::string> process_environment();

Loaded load(const Inputs& inputs);

// Puts back into `fresh` what cannot change while running, and returns the keys that had.
std::vector<std::string> keep_fixed(Settings& fresh, Settings running);

}  // namespace prerenderd::config
