#pragma once

#include <nlohmann/json.hpp>

#include <string>

#include "cmd/commands.h"

namespace prerenderd {

// Calls a running daemon's admin API.
class AdminClient {
 public:
  // Throws Exit if the options or the settings are wrong.
  explicit AdminClient(const OperatorOptions& options);

  const std::string& url() const { return url_; }
  // Throws Exit if no daemon answers, and std::runtime_error with its words if it refuses.
  nlohmann::json call(const std::string& method, const std::string& path,
                      const nlohmann::json& body = nullptr) const;
  // A GET, for the site that the options name.
  nlohmann::json get(const std::string& path, Query query = {}) const;

 private:
  std::string url_;
  std::string site_;
  config::Secret token_;
};

}  // namespace prerenderd
