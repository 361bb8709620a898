#pragma once

#include "config/settings.h"

namespace prerenderd {

// Sends the default logger to standard error, one line per event whatever the message holds.
void start_logging(config::LogFormat format);
void set_log_level(config::LogLevel level);
// Writes out what is queued.
void stop_logging();

}  // namespace prerenderd
