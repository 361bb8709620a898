#include "cmd/blocking.h"

#include <boost/asio/io_context.hpp>
#include <boost/asio/signal_set.hpp>

#include "daemon/node/origins.h"
#include "daemon/render/chromium/chromium.h"
#include "daemon/render/http_renderer.h"

namespace prerenderd {
namespace {

template <class T>
Task<> keep(Task<T> task, T& result) {
  result = co_await std::move(task);
}

Task<Render> render_and_close(Loop& loop, Renderer& renderer, http::Client& client, RenderRequest request) {
  TaskGroup closing(loop);
  boost::asio::signal_set interrupts(loop.io(), SIGINT, SIGTERM);
  interrupts.async_wait([&](boost::system::error_code cancelled, int) {
    if (cancelled) return;
    client.abort();
    closing.spawn("closing the browser", renderer.close());
  });
  Render render = co_await renderer.render(std::move(request));
  co_await renderer.close();
  co_await closing.join();
  co_return render;
}

}  // namespace

TemporaryFolder::TemporaryFolder() : path_(std::filesystem::temp_directory_path() / "prerenderd-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) throw std::system_error(errno, std::generic_category(), path_);
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

http::Fetched fetch_now(http::Fetch request) {
  Loop loop;
  http::Client client(loop);
  http::Fetched answer;
  loop.run(keep(client.fetch(std::move(request)), answer));
  return answer;
}

Download download_now(std::string url, Duration timeout, const std::function<void(http::Fetch&)>& adjust) {
  Loop loop;
  http::Client client(loop);
  const auto ask = [&](std::string hop, http::Headers cookies) {
    http::Fetch request = sitemap_request(std::move(hop), timeout);
    std::ranges::move(cookies, std::back_inserter(request.headers));
    request.headers.emplace_back("user-agent", kUserAgent);
    if (adjust) adjust(request);
    return client.fetch(std::move(request));
  };
  Download download;
  loop.run(keep(follow_redirects(std::move(url), ask), download));
  return download;
}

RenderedOnce render_now(config::Settings settings, const std::string& url, Device device) {
  const TemporaryFolder state;
  settings.state_dir = state.path();
  const Route* route = settings.site.route(url);
  RenderRequest request{.url = url,
                        .devices = {device},
                        .wait_for = route != nullptr ? route->wait_for : "",
                        .record_requests = true};

  Loop loop;
  http::Client client(loop);
  metrics::Catalogue metrics;
  const auto shared = std::make_shared<const config::Settings>(std::move(settings));
  const auto current = [&shared] { return std::shared_ptr(shared); };
  const auto renderer = shared->render.engine == config::Engine::http
                            ? make_http_renderer(client, current)
                            : make_chromium_renderer(loop, metrics, current);
  RenderedOnce once;
  loop.run(keep(render_and_close(loop, *renderer, client, std::move(request)), once.render));
  if (!once.render.failure && !once.render.data_gone.empty())
    once.render.failure = {RenderFailure::Kind::rejected, once.render.data_gone};
  once.refused_connections = static_cast<int>(metrics.browser_blocked("private_address").Value());
  return once;
}

}  // namespace prerenderd
