#pragma once

#include <list>
#include <memory>

#include "daemon/node/poller.h"
#include "daemon/render/completer.h"
#include "daemon/render/renderer.h"

namespace prerenderd {

// Keeps this node's renderer busy with leased targets.
class RenderRole : public Role {
 public:
  RenderRole(Node& node, Prober& prober, Claims& claims, Completer& completer,
             std::unique_ptr<Renderer> renderer);

  Task<> run() override;
  Task<> abort() override;

 private:
  int free_slots() const;
  void make_room(const std::function<void()>& release);
  Duration lease_length() const;
  Task<Polled> poll();
  void note_no_browser(std::string_view cause);
  Task<> work(Lease lease);
  Task<Render> render(const Lease& lease);
  Task<> renew();

  Node& node_;
  Claims& claims_;
  Completer& completer_;
  std::unique_ptr<Renderer> renderer_;
  Trials trials_;
  int rendering_ = 0;
  std::list<LeaseToken> held_;
  bool aborted_ = false;
  Signal held_changed_;
  TaskGroup tasks_;
};

}  // namespace prerenderd
