#include "scheduler/source/inputs.h"

#include <fmt/format.h>

#include <algorithm>

#include "scheduler/base/headers.h"
#include "scheduler/render/traffic.h"
#include "scheduler/source/learned_source.h"
#include "scheduler/source/rule_source.h"
#include "scheduler/source/tokens.h"
#include "scheduler/url/url.h"

namespace prerenderd {
namespace {

using Safety = Replay::Safety;

constexpr std::size_t kMaxGaps = 8;

// One request, taken apart once.
struct Sent {
  const SeenRequest& seen;
  Replay replay;
  SourceIdentity source;
};

std::string failure_of(const Sent& sent, const Answer& answer) {
  const std::string url = for_reason(sent.source.request.url);
  if (answer.status == 0) return url + " did not answer";
  if (answer.from_firewall) return url + " was answered by a firewall";
  return fmt::format("{} answered {}{}", url, answer.status, answer.ok() ? " with no data" : "");
}

// An anonymous render is always refused when it asks who is signed in, as every new visitor is.
bool asks_who_is_signed_in(const SeenRequest& seen) {
  static const Pattern kPath(
      R"((?i)^[^?]*/(me|whoami|userinfo|current[-_]?user|refresh([-_]?(token|session))?)/?(\?|$))");
  return kPath.matches(seen.url);
}

class Sorter {
 public:
  Sorter(const std::string& url, const Render& render, const InputRules& rules, WallTime now)
      : url_(url), render_(render), rules_(rules), now_(now), rule_(rule_for(rules.rules, url)) {}

  Inputs sort() && {
    const std::vector<Sent> answered = take_apart(render_.seen);
    const std::vector<Sent> failed = take_apart(render_.failed);
    if (auto source = rule_source(rules_.rules, url_)) add_rule(std::move(*source));
    if (rules_.learn) {
      for (const Sent& sent : answered) add(sent);
      for (const Sent& sent : failed) add_failed(sent);
      for (const std::string& what : render_.unwatched)
        gap(fmt::format("It depends on {}. That cannot be probed.", what));
    }
    if (!ruled_ && !has_document_) {
      gap(rules_.learn ? "Its renderer did not report the page's own document. Report it, or add a rule."
                       : "No rule matches it, and probe.learn is off.");
    }
    return std::move(inputs_);
  }

 private:
  std::vector<Sent> take_apart(const std::vector<SeenRequest>& requests) {
    std::vector<Sent> all;
    for (const SeenRequest& seen : requests) {
      auto replay = asks_for_query_text(answer_of(seen)) ? std::nullopt : replay_of(seen, rules_.reads);
      if (!replay || is_beacon(seen, replay->safety == Safety::reads)) continue;
      if (replay->credentials) add_tokens(*replay->credentials, tokens_);
      if (replay->mutation)
        inputs_.mutations.insert(inputs_.mutations.end(), replay->aliases.begin(), replay->aliases.end());
      SourceIdentity source = identity_of(*replay, seen.document, now_);
      all.push_back({seen, std::move(*replay), std::move(source)});
    }
    std::vector<SourceIdentity*> sources;
    sources.reserve(all.size());
    for (Sent& sent : all) sources.push_back(&sent.source);
    tell_keys_apart(sources, render_.seen);
    return all;
  }

  void gap(std::string why) {
    if (inputs_.gaps.size() < kMaxGaps &&
        std::ranges::find(inputs_.gaps, why, &Gap::why) == inputs_.gaps.end())
      inputs_.gaps.push_back({std::move(why)});
  }

  bool is_ruled(const SeenRequest& seen) const {
    return ruled_ && seen.method == ruled_->method && seen.request_body == ruled_->body &&
           normalize_url(seen.url) == ruled_->url;
  }

  // What the page got stands for a probe only if it asked just as the rule does.
  void add_rule(SourceIdentity source) {
    ruled_ = source.request;
    const auto as_probe = [&](const SeenRequest& seen) {
      return is_ruled(seen) && header_value(seen.request_headers, "cookie").empty() &&
             header_value(seen.request_headers, "authorization").empty();
    };
    std::optional<Reading> agreed;
    bool sure = rule_->headers.empty();
    for (const auto* requests : {&render_.seen, &render_.failed}) {
      for (const SeenRequest& seen : *requests) {
        if (!is_ruled(seen)) continue;
        const Answer answer = answer_of(seen);
        auto reading = read_by_rule(*rule_, answer, seen.response_headers);
        if (!seen.document && !rule_->statuses.contains(seen.status)) {
          const Sent sent{seen, {}, source};
          if (answer.gone()) note_gone(sent);
          if (!learned_fields(answer) || answer.denied())
            return inputs_.failed.push_back({shape_id(source), source, failure_of(sent, answer)});
        }
        // Devices, or two requests of one page, that saw different values prove neither.
        sure = sure && as_probe(seen) && reading && (!agreed || agreed->fields == reading->fields);
        agreed = std::move(reading);
      }
    }
    inputs_.sources.push_back({std::move(source), sure ? std::move(agreed) : std::nullopt});
  }

  // The answer at the end of the redirects that a probe would follow.
  const SeenRequest& follow(const SeenRequest& first) {
    const SeenRequest* last = &first;
    for (int hop = 0; hop < kMaxFollowedRedirects && !first.document; ++hop) {
      const auto next = followed_redirect(last->url, answer_of(*last));
      if (!next) break;
      const SeenRequest* found = nullptr;
      for (const auto* requests : {&render_.failed, &render_.seen}) {
        if (const auto at = std::ranges::find(*requests, *next, &SeenRequest::url); at != requests->end())
          found = &*at;
      }
      if (found == nullptr) break;
      followed_.insert(last = found);
    }
    return *last;
  }

  void note_gone(const Sent& sent) {
    inputs_.gone.push_back(sent.source.id);
    const std::string asked = percent_decode(path_and_query_of(sent.seen.url)) + " " + sent.seen.request_body;
    const std::string_view query = path_and_query_of(url_).substr(path_of(url_).size());
    inputs_.own_record_gone =
        inputs_.own_record_gone || names(asked, percent_decode(last_segment_of(url_))) ||
        (!query.empty() && names(asked, percent_decode(query.substr(query.rfind('=') + 1))));
  }

  std::optional<Need> finding(std::int64_t key) const {
    const auto found = rules_.findings->answers.find(key);
    return found == rules_.findings->answers.end() ? std::nullopt : std::optional(found->second);
  }

  Reach reach_of(const Sent& sent) const { return rules_.reaches.of(origin_of(sent.source.request.url)); }

  bool may_try_as_get(const Sent& sent) const {
    return sent.replay.safety == Safety::reads_as_get &&
           std::ranges::none_of(sent.replay.aliases, [&](const std::string& alias) {
             return rules_.findings->mutations.contains(alias) ||
                    std::ranges::find(inputs_.mutations, alias) != inputs_.mutations.end();
           });
  }

  void add(const Sent& sent) {
    if (sent.seen.document) return add_document(sent);
    if (is_ruled(sent.seen) || followed_.contains(&sent.seen) || only_supplies(sent.seen, tokens_)) return;
    const SeenRequest& last = follow(sent.seen);
    const Answer answer = answer_of(last);
    auto reading = read_learned(SourceKind::learned, answer, last.response_headers);
    if (!reading) return add_failure(sent, answer);
    if (answer.gone()) note_gone(sent);
    const Reach reach = reach_of(sent);
    const bool repeatable = sent.replay.safety == Safety::reads && reach != Reach::none;
    // The site's own requests are cheap to probe. Any other must first be seen to matter.
    if (repeatable && reach != Reach::metered && !names_a_collector(sent.seen.url))
      return add_source({sent.source, std::move(reading)});
    if (!repeatable && answer.denied()) {
      if (!asks_who_is_signed_in(sent.seen)) add_failure(sent, answer);
      return;
    }

    Question question{.shape = shape_id(sent.source)};
    std::string names = *sent.source.shape;
    for (const auto& field : reading->fields) names += "\n" + field.first;
    question.key = stable_hash(names);
    if (may_try_as_get(sent) && reach != Reach::none) question.as_get = {sent.source, reading};
    const auto found = finding(question.key);
    if (found == Need::needless) return;
    if (!found) inputs_.questions.push_back(question);
    if (repeatable || (question.as_get && found == Need::needed_as_get))
      return add_source({sent.source, std::move(reading)});
    const std::string url = for_reason(sent.source.request.url);
    gap(reach == Reach::none
            ? fmt::format("It reads {}, whose origin is not probed. Name that in site.api_origins.", url)
            : fmt::format(
                  "It reads {} {}, which may write and so is not repeated. If it only reads, add it to "
                  "probe.reads.",
                  sent.seen.method, url));
  }

  void add_document(const Sent& sent) {
    // A rule watches what matters of the page, but a deploy must still be seen.
    const SourceKind kind = is_ruled(sent.seen) ? SourceKind::assets : SourceKind::shell;
    const Answer answer = answer_of(sent.seen);
    auto reading = read_learned(kind == SourceKind::assets ? kind : SourceKind::document, answer,
                                sent.seen.response_headers);
    if (!reading || sent.replay.safety != Safety::reads || reach_of(sent) != Reach::named) return;
    has_document_ = true;
    if (kind == SourceKind::assets && (reading->fields.empty() || !answer.ok())) return;
    SourceIdentity source = document_identity(sent.replay, *reading, answer.body, kind, now_);
    add_source({std::move(source), std::move(reading)});
  }

  void add_source(Input input) {
    if (std::ranges::any_of(inputs_.sources,
                            [&](const Input& known) { return known.source.id == input.source.id; }))
      return;
    if (inputs_.sources.size() < kMaxSourcesPerPage) return inputs_.sources.push_back(std::move(input));
    gap(fmt::format("It reads more than {} sources.", kMaxSourcesPerPage));
  }

  void add_failed(const Sent& sent) {
    // A retry or a poll with a cache-busting parameter is another URL, and the same source. The same URL with
    // an answer was asked by another device, which does not mend this one's snapshot.
    const bool retried = std::ranges::any_of(inputs_.sources, [&](const Input& known) {
      return known.source.id == sent.source.id &&
             std::ranges::find(render_.seen, sent.seen.url, &SeenRequest::url) == render_.seen.end();
    });
    if (!retried) add(sent);
  }

  void add_failure(const Sent& sent, const Answer& answer) {
    const ShapeId shape = shape_id(sent.source);
    const Need presumed = names_a_collector(sent.seen.url) ? Need::needless : Need::needed;
    if (finding(static_cast<std::int64_t>(shape)).value_or(presumed) == Need::needless) return;
    const bool repeatable = sent.replay.safety == Safety::reads && reach_of(sent) >= Reach::related;
    inputs_.failed.push_back(
        {shape, repeatable ? std::optional(sent.source) : std::nullopt, failure_of(sent, answer)});
  }

  const std::string& url_;
  const Render& render_;
  const InputRules& rules_;
  WallTime now_;
  const Rule* rule_;
  std::optional<SourceRequest> ruled_;
  std::set<std::string> tokens_;
  std::set<const SeenRequest*> followed_;
  bool has_document_ = false;
  Inputs inputs_;
};

}  // namespace

Inputs inputs_of(const std::string& url, const Render& render, const InputRules& rules, WallTime now) {
  return Sorter(url, render, rules, now).sort();
}

std::optional<ShapeId> shape_of(const SeenRequest& request, std::span<const Pattern> reads, WallTime now) {
  const auto replay = replay_of(request, reads);
  return replay ? std::optional(shape_id(identity_of(*replay, false, now))) : std::nullopt;
}

ShapeId shape_id(const SourceIdentity& source) {
  return ShapeId{stable_hash(source.shape.value_or(source.rule.value_or("")))};
}

std::optional<std::string> followed_redirect(const std::string& url, const Answer& answer) {
  const auto next =
      answer.moved() ? normalize_url(resolve_url(url, answer.location).value_or("")) : std::nullopt;
  return next && *next != url && origin_of(*next) == origin_of(url) ? next : std::nullopt;
}

}  // namespace prerenderd
