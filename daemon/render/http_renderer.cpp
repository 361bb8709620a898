#include "daemon/render/http_renderer.h"

#include <fmt/format.h>

#include "scheduler/url/url.h"

namespace prerenderd {
namespace {

// Such renderers choose the viewport by the user agent.
constexpr std::array<std::string_view, 3> kPlatforms{"X11; Linux x86_64", "Linux; Android 14; Mobile",
                                                     "iPad; Tablet"};

class HttpRenderer : public Renderer {
 public:
  HttpRenderer(http::Client& client, CurrentSettings settings)
      : client_(client), settings_(std::move(settings)) {}

  Task<Render> render(RenderRequest request) override {
    const auto settings = settings_();
    const std::string& base = settings->render.url;
    // After "?url=" the URL is a parameter. In a path, only the fragment of a #! URL needs escaping.
    std::string page = base.ends_with('=') ? percent_encode(request.url) : request.url;
    if (const auto mark = page.find('#'); mark != std::string::npos) page.replace(mark, 1, "%23");
    const std::string url = base + (base.ends_with('=') || base.ends_with('/') ? "" : "/") + page;

    Render result;
    for (const Device device : request.devices) {
      http::Fetch fetch{.url = url, .timeout = settings->render.timeout + 5s, .max_bytes = kMaxSnapshotBytes};
      fetch.headers.emplace_back("user-agent",
                                 fmt::format("Mozilla/5.0 ({}) Prerender prerenderd/" PRERENDERD_VERSION,
                                             kPlatforms.at(static_cast<std::size_t>(device))));
      if (!settings->render.token.empty())
        fetch.headers.emplace_back("x-prerender-token", settings->render.token.reveal());
      http::Fetched answer = co_await client_.fetch(std::move(fetch));
      if (!answer.ok())
        co_return Render{.failure =
                             RenderFailure{RenderFailure::Kind::failed, "render.url: " + answer.error}};
      const std::string_view type = http::header(answer.headers, "content-type");
      if (answer.status == 200 && !type.empty() && type.find("html") == std::string_view::npos) {
        co_return Render{
            .failure = RenderFailure{RenderFailure::Kind::not_html, fmt::format("it is {}, not HTML", type)}};
      }
      result.captures.push_back({device, answer.status, std::move(answer.headers), std::move(answer.body)});
    }
    co_return result;
  }

  Task<> close() override { co_return; }

 private:
  http::Client& client_;
  CurrentSettings settings_;
};

}  // namespace

std::unique_ptr<Renderer> make_http_renderer(http::Client& client, CurrentSettings settings) {
  return std::make_unique<HttpRenderer>(client, std::move(settings));
}

}  // namespace prerenderd
