#include "daemon/logging.h"

#include <nlohmann/json.hpp>
#include <spdlog/async.h>
#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include "scheduler/base/text.h"

namespace prerenderd {
namespace {

constexpr std::size_t kMaxMessageBytes = 4000;

// Messages quote sites and requests, which must not be able to forge a line or drive a terminal.
class SafeMessage : public spdlog::custom_flag_formatter {
 public:
  explicit SafeMessage(config::LogFormat format) : format_(format) {}

  void format(const spdlog::details::log_msg& message, const std::tm& /*time*/,
              spdlog::memory_buf_t& out) override {
    std::string text = one_line({message.payload.data(), message.payload.size()}, kMaxMessageBytes);
    if (format_ == config::LogFormat::json) text = nlohmann::json(text).dump();
    out.append(text.data(), text.data() + text.size());
  }
  std::unique_ptr<custom_flag_formatter> clone() const override {
    return std::make_unique<SafeMessage>(format_);
  }

 private:
  config::LogFormat format_;
};

}  // namespace

void start_logging(config::LogFormat format) {
  auto formatter = std::make_unique<spdlog::pattern_formatter>(spdlog::pattern_time_type::utc);
  formatter->add_flag<SafeMessage>('*', format)
      .set_pattern(format == config::LogFormat::json
                       ? R"({"time":"%Y-%m-%dT%T.%eZ","level":"%l","message":%*})"
                       : "%Y-%m-%dT%T.%eZ %^%l%$ %*");
  // A stalled reader of the log must not stall the loop, so a full queue drops its oldest lines.
  auto logger = spdlog::create_async_nb<spdlog::sinks::stderr_color_sink_mt>("prerenderd");
  logger->set_formatter(std::move(formatter));
  spdlog::set_default_logger(std::move(logger));
}

void set_log_level(config::LogLevel level) {
  constexpr std::array kLevels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                               spdlog::level::err};
  spdlog::set_level(kLevels.at(static_cast<std::size_t>(level)));
}

void stop_logging() {
  spdlog::shutdown();
}

}  // namespace prerenderd
