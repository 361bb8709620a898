#pragma once

#include "daemon/node/node.h"
#include "daemon/node/role.h"
#include "storage/feed.h"

namespace prerenderd {

// Tells IndexNow and the webhook what the feed holds. It runs on every node, and the database gives each call
// to one of them. With neither configured, it asks the database nothing.
class Announcer : public Role {
 public:
  explicit Announcer(Node& node) : node_(node) {}
  Task<> run() override;

 private:
  using Settings = std::shared_ptr<const config::Settings>;

  // Each goes on until nothing is left to send, or a call fails.
  Task<> tell_webhook(Settings settings);
  Task<> tell_indexnow(Settings settings);
  // False if the call failed.
  Task<bool> send(std::string_view channel, const storage::Announcement& announcement, http::Fetch request,
                  Delivery (*judge)(int status));
  Task<> repeat(Task<> (Announcer::*tell)(Settings));

  Node& node_;
};

}  // namespace prerenderd
