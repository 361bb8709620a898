#pragma once

#include <nlohmann/json.hpp>

#include <memory>
#include <string>
#include <vector>

#include "support/fetch.h"
#include "support/program.h"

namespace prerenderd::test {

inline const http::Headers kGooglebot{{"user-agent", "Mozilla/5.0 (compatible; Googlebot/2.1)"}};

struct DaemonOptions {
  std::string site;                   // the site URL
  std::string database;               // Postgres::url(); a private cluster if empty
  std::vector<std::string> settings;  // KEY=VALUE
  std::string config;                 // TOML
};

// The real binary, on free ports. Helpers throw, with its log, if it does not do as they expect.
class Daemon {
 public:
  // Returns once it is ready.
  explicit Daemon(DaemonOptions options);
  // Aborts the test program unless the daemon then stops cleanly, which is how sanitizers report.
  ~Daemon();

  void start();  // again, with the same state_dir and new ports
  int stop();    // SIGTERM; gives the exit status
  void kill();   // SIGKILL
  void reload(const std::string& config);
  DaemonOptions& options() { return options_; }

  pid_t id() const { return program_->process().id(); }
  std::string log() const { return program_->err(); }
  std::string state_dir() const { return scratch_.path() / "state"; }
  const std::string& serve_url() const { return serve_url_; }
  const std::string& admin_url() const { return admin_url_; }

  Fetched page(const std::string& url, const http::Headers& headers = kGooglebot) const;
  // An admin call, with admin.token if the settings have one.
  Fetched call(const std::string& method, const std::string& path,
               const nlohmann::json& body = nullptr) const;
  // The same, for a call that must succeed.
  nlohmann::json get(const std::string& path) const;
  nlohmann::json post(const std::string& path, const nlohmann::json& body = nlohmann::json::object()) const;
  // GET /v1/targets; null if unknown.
  nlohmann::json target(const std::string& url) const;
  // GET /v1/status, once its counts, which are cached when slow, are from after this call.
  nlohmann::json status() const;
  // A series without the prefix, such as `probes_total{outcome="seeded"}`.
  double metric(const std::string& series) const;
  void await_metric(const std::string& series, double at_least) const;
  // Waits until three passes in a row leave nothing to render, and gives the number of renders so far.
  double await_settled() const;

  // Standing in for the renderer.
  nlohmann::json lease(int limit = 100, int wait_ms = 0) const;
  nlohmann::json await_jobs(std::size_t count) const;
  nlohmann::json complete(const nlohmann::json& job, const std::string& html, int status = 200,
                          const nlohmann::json& headers = nlohmann::json::object()) const;
  // Refreshes the URL, leases it and stores `html`. No other target may be due.
  void store(const std::string& url, const std::string& html, int status = 200,
             const nlohmann::json& headers = nlohmann::json::object()) const;

 private:
  [[noreturn]] void fail(const std::string& what) const;
  nlohmann::json parsed(const Fetched& answer) const;

  DaemonOptions options_;
  Scratch scratch_;
  std::unique_ptr<Program> program_;
  std::string serve_url_;
  std::string admin_url_;
};

}  // namespace prerenderd::test
