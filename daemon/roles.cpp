#include "daemon/roles.h"

#include <spdlog/spdlog.h>

#include "daemon/admin/admin.h"
#include "daemon/announce/announcer.h"
#include "daemon/bodies/keeper.h"
#include "daemon/ingest/ingest.h"
#include "daemon/janitor.h"
#include "daemon/probe/canary.h"
#include "daemon/probe/sweep.h"
#include "daemon/render/chromium/chromium.h"
#include "daemon/render/http_renderer.h"
#include "daemon/render/render_role.h"
#include "daemon/serve/serve.h"

namespace prerenderd {
namespace {

http::AdmissionLimits admission_limits(const config::Settings& settings) {
  http::AdmissionLimits limits{.max_waiters = settings.admission.max_waiters,
                               .timeout = settings.admission.timeout};
  for (std::size_t i = 0; i < limits.slots.size(); ++i) {
    limits.slots.at(i) = {settings.admission.slots.at(i).lookups, settings.admission.slots.at(i).misses};
  }
  return limits;
}

std::unique_ptr<Renderer> make_renderer(Node& node) {
  const auto settings = [&node] { return node.settings; };
  if (node.settings->render.engine == config::Engine::http) return make_http_renderer(node.client, settings);
  return make_chromium_renderer(node.loop, node.metrics, settings);
}

}  // namespace

// Every node has these: its admin API takes refreshes and results whatever its roles.
struct Roles::Parts {
  explicit Parts(Node& node)
      : admission(node.metrics, admission_limits(*node.settings)),
        refresher(node),
        prober(node),
        claims(node, prober),
        completer(node, prober, claims),
        janitor(node),
        announcer(node),
        reports(node),
        admin({node, admission, refresher, claims, completer, reports}),
        all{&refresher, &prober, &completer, &janitor, &announcer, &admin} {}

  template <class Part>
  Part& add(std::unique_ptr<Part> part) {
    Part& added = *part;
    all.push_back(&added);
    optional.push_back(std::move(part));
    return added;
  }

  http::Admission admission;
  Refresher refresher;
  Prober prober;
  Claims claims;
  Completer completer;
  Janitor janitor;
  Announcer announcer;
  admin::Reports reports;
  admin::Admin admin;
  std::vector<Role*> all;
  std::vector<std::unique_ptr<Role>> optional;
  Serve* serve = nullptr;
};

Roles::Roles(Node& node) : node_(node), parts_(std::make_unique<Parts>(node)), running_(node.loop) {
  const config::Settings& settings = *node.settings;
  Parts& parts = *parts_;
  if (settings.has_role(config::Role::serve)) {
    parts.serve = &parts.add(make_serve(node, parts.admission, parts.refresher, parts.prober));
  }
  if (settings.has_role(config::Role::ingest)) {
    parts.add(make_ingest(node));
    parts.add(std::make_unique<Keeper>(node));
  }
  if (settings.has_role(config::Role::probe)) {
    Drain& drain = parts.add(std::make_unique<Drain>(node, parts.prober));
    parts.add(std::make_unique<Sweep>(node, parts.prober, drain));
    parts.add(std::make_unique<Canary>(node, parts.prober));
  }
  if (settings.has_role(config::Role::render) && settings.render.engine != config::Engine::none) {
    parts.add(
        std::make_unique<RenderRole>(node, parts.prober, parts.claims, parts.completer, make_renderer(node)));
  }
}

Roles::~Roles() = default;

void Roles::start() {
  for (Role* role : parts_->all) running_.spawn("a role ended", role->run());
}

std::string Roles::greeting() const {
  const config::Settings& settings = *node_.settings;
  const std::string admin = config::Listen{settings.admin.listen.address, parts_->admin.port()}.url();
  const std::string head = "prerenderd " PRERENDERD_VERSION " is ready:";
  if (parts_->serve == nullptr)
    return fmt::format("{} admin on {} - try: curl {}/readyz", head, admin, admin);
  const std::string serve = config::Listen{settings.serve.listen.address, parts_->serve->port()}.url();
  return fmt::format("{} crawlers on {} and admin on {} - try: curl {}{}/{}/", head, serve, admin,
                     settings.serve.token.empty() ? "" : "-H 'X-Prerender-Token: ...' ", serve,
                     settings.site.origins.front());
}

Task<bool> Roles::finish() {
  node_.wakeups.wake_all();
  if (co_await running_.drain_to(0, Clock::now() + node_.settings->stop_timeout)) co_return true;
  spdlog::warn("stop_timeout has passed, so the work in flight is cut short");
  node_.client.abort();
  for (Role* role : parts_->all) running_.spawn("a role would not stop", role->abort());
  co_return co_await running_.drain_to(0, Clock::now() + 5s);
}

}  // namespace prerenderd
