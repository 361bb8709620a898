#include "daemon/render/trials.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "scheduler/source/learned_source.h"
#include "scheduler/url/url.h"

namespace prerenderd {
namespace {

// A crawler may be waiting for the result that is held up.
constexpr Duration kPatience = 5s;
constexpr std::size_t kMaxOpen = 4;
// A render can also differ, or fail, by chance. That would cost many pages their verification.
constexpr int kTriesToDiffer = 2;
constexpr std::size_t kMaxRemembered = 10'000;
// An app whose routes each have their own scripts looks like many deploys.
constexpr Duration kBetweenLessons = 1min;
// Long enough for a timestamp in seconds to move.
constexpr Duration kRepeatGap = 1100ms;

// Differs from one deploy of an app to the next. Nothing for a page that is no app.
std::optional<std::int64_t> deploy_of(const Inputs& inputs) {
  for (const Input& input : inputs.sources) {
    if (input.source.kind < SourceKind::document || !input.reading) continue;
    Fields assets = input.reading->fields;
    if (std::ranges::none_of(assets, [](const auto& field) { return field.first.starts_with("script"); }))
      return std::nullopt;
    std::erase_if(assets, [](const auto& field) {
      return field.first != kScriptsField && field.first != kStylesField;
    });
    return fingerprint(assets);
  }
  return 0;
}

bool was_troubled(const Render& render) {
  return (render.failure && render.failure->kind != RenderFailure::Kind::not_html) ||
         std::ranges::any_of(render.failed, [](const SeenRequest& one) {
           return !one.other_origin && one.status / 100 != 4;
         });
}

}  // namespace

std::shared_ptr<const NotFoundPage> Trials::not_found_page(const std::string& url) const {
  const auto app = apps_.find(std::string(origin_of(url)));
  return app == apps_.end() ? nullptr : app->second.not_found;
}

Task<> Trials::hold_for(const std::string& url, const Capture& captured, const Inputs& inputs) {
  if (captured.status != 200 || node_.loop.stopping()) co_return;
  book_.note_mutations(inputs.mutations);

  const std::string origin(origin_of(url));
  App& app = apps_[origin];
  if (const auto deploy = deploy_of(inputs);
      deploy && !app.deploys.contains(*deploy) && !app.learning && Clock::now() >= app.not_before) {
    app.learning = true;
    if (!app.deploys.empty()) book_.note_deploy();
    tasks_.spawn("not-found page", learn_app(origin, *deploy));
  }
  const auto advance = [&] {
    bool done = !app.learning;
    for (const Question& question : inputs.questions) {
      if (book_.settles(question)) continue;
      done = false;
      if (open_.size() < kMaxOpen && !node_.loop.stopping() && open_.insert(question.key).second)
        tasks_.spawn("trial", answer(url, captured, question));
    }
    return done;
  };
  co_await progress_.wait_until(advance, Clock::now() + kPatience);
}

Task<Render> Trials::render(std::string url, Device device, std::optional<ShapeId> without) {
  const auto settings = node_.settings;
  const Route* route = settings->site.route(url);
  RenderRequest request{std::move(url), {device}, route != nullptr ? route->wait_for : "", true};
  if (without) {
    request.without = [settings, without](const SeenRequest& sent) {
      return shape_of(sent, settings->probe.reads, wall_now()) == without;
    };
  }
  try {
    co_return co_await renderer_.render(std::move(request));
  } catch (const std::exception& error) {
    co_return Render{.failure = RenderFailure{RenderFailure::Kind::failed, error.what()}};
  }
}

Task<> Trials::learn_app(std::string origin, std::int64_t deploy) {
  const Device device = node_.settings->render.devices.front();
  const std::string url =
      fmt::format("{}/no-such-page-{:x}", origin, static_cast<std::uint32_t>(node_.id ^ deploy));
  const Render made_up = co_await render(url, device);
  const bool soft = !made_up.captures.empty() && made_up.captures[0].status == 200;
  const Render home = soft ? co_await render(origin + "/", device) : Render{};
  App& app = apps_[origin];
  const bool troubled = was_troubled(made_up) || was_troubled(home);
  if (!troubled) {
    auto page = soft ? NotFoundPage::learn(url, made_up, home) : std::nullopt;
    if (page)
      spdlog::info("{} answers 200 for unknown addresses; pages like that one are given as 404", origin);
    app.not_found = page ? std::make_shared<NotFoundPage>(std::move(*page)) : nullptr;
    if (app.deploys.size() >= kMaxRemembered) app.deploys.clear();
    app.deploys.insert(deploy);
  }
  app.not_before = Clock::now() + (troubled ? 10 * kBetweenLessons : kBetweenLessons);
  app.learning = false;
  progress_.notify();
}

Task<> Trials::answer(std::string url, Capture captured, Question question) {
  Need finding = Need::needed;
  try {
    const auto gist = [](const Capture& capture) {
      return facts_of(capture.device, capture.status, "", capture.html).gist;
    };
    for (int tries = 0; tries < kTriesToDiffer && finding == Need::needed; ++tries) {
      const Render without = co_await render(url, captured.device, question.shape);
      if (!without.captures.empty() &&
          co_await node_.cpu.run([&] { return gist(without.captures[0]) == gist(captured); }))
        finding = Need::needless;
    }
    if (finding == Need::needed && question.as_get && co_await works_as_get(*question.as_get))
      finding = Need::needed_as_get;
  } catch (const std::runtime_error& error) {
    spdlog::debug("a trial failed: {}", error.what());
  }
  book_.note(question, finding, wall_now());
  open_.erase(question.key);
  progress_.notify();
}

// The GET may differ from the POST only where a second GET differs from it too.
Task<bool> Trials::works_as_get(Input get) {
  Fields last = get.reading->fields;
  std::vector<FieldChange> unlike;
  for (int round = 0; round < 2; ++round) {
    if (round > 0) co_await node_.loop.sleep(kRepeatGap);
    if (!co_await prober_.turn(get.source.request.url, Share::side, 30s)) co_return false;
    const auto probe = co_await prober_.ask({get.source}, kAsideTimeout);
    if (!probe || probe->result != Probe::Result::read ||
        probe->reading.fields.contains(std::string(kStatusField)) !=
            last.contains(std::string(kStatusField))) {
      co_return false;
    }
    const auto moves = differences(std::exchange(last, probe->reading.fields), probe->reading.fields);
    if (round == 0) unlike = moves;
    if (round > 0) {
      std::erase_if(unlike, [&](const FieldChange& one) {
        return std::ranges::find(moves, one.field, &FieldChange::field) != moves.end();
      });
    }
    if (unlike.empty()) co_return true;
  }
  co_return false;
}

}  // namespace prerenderd
