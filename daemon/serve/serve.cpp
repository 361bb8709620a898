#include "daemon/serve/serve.h"

#include "daemon/serve/answers.h"
#include "daemon/serve/recache.h"

namespace prerenderd {
namespace {

constexpr std::size_t kMaxBody = 1UL << 20;  // 1,000 URLs for /recache

http::ServerOptions server_options(const config::Settings& settings) {
  return {.name = "serve",
          .address = settings.serve.listen.address,
          .port = settings.serve.listen.port,
          .max_body = kMaxBody,
          .max_connections = settings.serve.max_connections,
          .idle_timeout = settings.serve.idle_timeout};
}

// With X-Prerenderd-Origin, every path is a page of the site.
bool is_recache(const http::Request& request) {
  return request.target.substr(0, request.target.find('?')) == "/recache" &&
         request.header("x-prerenderd-origin").empty();
}

// The crawler listener, and the life of the parts behind it.
class CrawlerListener final : public Serve, http::Handler {
 public:
  CrawlerListener(Node& node, http::Admission& admission, Refresher& refresher, Prober& prober)
      : node_(node),
        admission_(admission),
        refresher_(refresher),
        database_(node),
        refusals_(node.metrics),
        pages_(node, database_),
        renders_(node, database_, pages_),
        checks_(node, prober, database_, pages_),
        answers_(node, admission, checks_, refusals_, pages_, renders_),
        server_(node.loop, node.metrics, server_options(*node.settings), *this) {
    node.on_pages_changed = [this](const std::span<const TargetId>* targets, storage::TransactionId newest) {
      pages_.changed(targets, newest);
      renders_.changed(targets);
    };
  }
  ~CrawlerListener() override { node_.on_pages_changed = nullptr; }

  std::uint16_t port() const override { return server_.port(); }

  Task<> run() override {
    TaskGroup tasks(node_.loop);
    tasks.spawn("page changes", pages_.follow_changes());
    tasks.spawn("memory cache", pages_.recheck());
    tasks.spawn("demand", answers_.demand().run());
    tasks.spawn("crawls", answers_.crawls().run());
    tasks.spawn("crawler listener", server_.run());
    co_await node_.loop.sleep_until(Instant::max());
    pages_.stop();
    co_await renders_.stop();
    co_await tasks.join();
    co_await checks_.join();
    co_await database_.join();
  }

  Task<> abort() override {
    server_.abort();
    co_return;
  }

 private:
  std::optional<http::Response> answer_now(const http::Request& request) override {
    std::optional<http::Response> response;
    const bool refresh = is_recache(request);
    if (refresh ? request.method != "POST" : request.method != "GET" && request.method != "HEAD") {
      const char* const allowed = refresh ? "POST" : "GET, HEAD";
      response = http::text_response(405, std::string("The method must be one of: ") + allowed);
      response->headers.emplace_back("allow", allowed);
    } else if (!refresh) {
      response = answers_.now(request);
    }
    if (response) add_request_id(request, *response);
    return response;
  }

  Task<http::Response> answer(const http::Request& request) override {
    http::Response response =
        co_await (is_recache(request) ? serve::recache(node_, admission_, refresher_, refusals_, request)
                                      : answers_.later(request));
    add_request_id(request, response);
    co_return response;
  }

  // The caller's id, or else one that no other request to any node has.
  void add_request_id(const http::Request& request, http::Response& response) {
    // nginx refuses an upstream answer whose head is over 4 KiB.
    std::string id(request.header("x-prerender-request-id").substr(0, 200));
    if (id.empty()) id = id_prefix_ + fmt::format_int(++requests_).c_str();
    response.headers.emplace_back("X-Prerender-RequestId", std::move(id));
  }

  Node& node_;
  const std::string id_prefix_ = fmt::format("{:016x}-", static_cast<std::uint64_t>(node_.id));
  std::uint64_t requests_ = 0;
  http::Admission& admission_;
  Refresher& refresher_;
  serve::TimedDatabase database_;
  serve::Refusals refusals_;
  serve::Pages pages_;
  serve::Renders renders_;
  serve::Checks checks_;
  serve::Answers answers_;
  http::Server server_;
};

}  // namespace

std::unique_ptr<Serve> make_serve(Node& node, http::Admission& admission, Refresher& refresher,
                                  Prober& prober) {
  return std::make_unique<CrawlerListener>(node, admission, refresher, prober);
}

}  // namespace prerenderd
