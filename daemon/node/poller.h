#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "daemon/node/node.h"

namespace prerenderd {

struct Polled {
  bool worked = false;           // resets the wait to poll.fast
  std::optional<Duration> next;  // known time until more work; zero polls again at once
};

// The longest wait between polls: poll.idle, or at most 1 s while notifications do not arrive.
Duration poll_ceiling(const Node& node);

// Calls `poll` until the node stops. The wait between calls doubles from poll.fast to poll.idle, and ends
// early on the topic's wake-up. What `poll` throws is logged and counts as no work.
// `role` is a value of the `role` label. While `active` gives false, it only waits.
Task<> poll_until_stopped(Node& node, std::string_view role, Topic topic, std::function<Task<Polled>()> poll,
                          std::function<bool()> active = {});

}  // namespace prerenderd
