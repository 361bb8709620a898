#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "config/settings.h"
#include "daemon/render/chromium/devtools.h"
#include "daemon/render/chromium/process.h"
#include "http/loop.h"
#include "http/worker_pool.h"
#include "metrics/catalogue.h"

namespace prerenderd::chromium {

// One Chromium from its start to its end, with the reasons to end it.
class Browser {
 public:
  Browser(Loop& loop, WorkerPool& pool, metrics::Catalogue& metrics, const std::filesystem::path& program,
          std::filesystem::path profile, std::shared_ptr<const config::Settings> settings);

  // Returns once no process is left.
  Task<> run();
  // False if it is gone, or not up by the deadline.
  Task<bool> started(Clock::time_point deadline);
  // Ends it now, failing its renders.
  void close();

  bool takes_renders() const { return !retired_ && !devtools_->closed(); }
  // A retired browser ends when its last render does.
  void begin_render();
  void end_render();

  // A call to the browser itself, which answers at once unless it hangs; it is then killed.
  Task<Reply> call(std::string_view method, Json params, Clock::time_point deadline);

  // A shared worker belongs to no page, so only the browser tells of one.
  void on_shared_worker(const std::string& context, std::function<void(const std::string& id)> started);
  void forget_context(const std::string& context) { contexts_.erase(context); }
  void need_frames(std::string_view origin) { need_frames_.emplace(origin); }
  bool needs_frames(std::string_view origin) const { return need_frames_.contains(origin); }
  // How many pages' processes were ended for passing render.memory.
  int memory_kills() const { return memory_kills_; }

  DevTools& devtools() { return *devtools_; }
  const std::string& major_version() const { return major_version_; }
  // Why it never came up, or "".
  const std::string& start_error() const { return start_error_; }

 private:
  void retire(std::string_view reason);
  void kill_as_hung();
  void watch_shared_workers();
  Task<> supervise();
  Task<> weigh();

  Loop& loop_;
  WorkerPool& pool_;
  metrics::Catalogue& metrics_;
  std::shared_ptr<const config::Settings> settings_;
  std::unique_ptr<DevTools> devtools_;
  std::optional<Process> process_;

  Signal changed_;
  std::string major_version_;
  std::string start_error_;
  std::map<std::string, std::function<void(const std::string&)>> contexts_;
  std::set<std::string, std::less<>> need_frames_;
  int memory_kills_ = 0;
  int renders_ = 0;
  int in_flight_ = 0;
  bool retired_ = false;
  bool ended_by_us_ = false;
};

}  // namespace prerenderd::chromium
