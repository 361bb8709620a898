#include "scheduler/target/snapshot.h"

#include <fmt/format.h>

#include <set>

#include "scheduler/base/ascii.h"
#include "scheduler/base/gzip.h"
#include "scheduler/base/headers.h"
#include "scheduler/base/html.h"
#include "scheduler/render/status.h"
#include "scheduler/target/audit.h"
#include "scheduler/url/url.h"

namespace prerenderd {
namespace {

// Enough to tell "nearly the same" from "nothing alike".
constexpr std::size_t kSampledWords = 32;

template <class Visit>
void for_each_word(std::string_view words, Visit visit) {
  for (std::size_t at = 0; at < words.size();) {
    const std::string_view word = words.substr(at, words.find(' ', at) - at);
    at += word.size() + 1;
    if (!word.empty()) visit(word);
  }
}

bool has_digit(std::string_view word) {
  return std::ranges::any_of(word, ascii::is_digit);
}

std::int64_t hash_of_headline(std::string_view text) {
  std::string words;
  append_words(words, text);
  std::string kept;
  for_each_word(words, [&](std::string_view word) { kept.append(has_digit(word) ? "#" : word); });
  return kept.empty() ? 0 : stable_hash(kept);
}

// A sum does not depend on the order of its parts.
std::uint64_t gist_of_text(std::string_view text) {
  static const Pattern kRelativeTime(
      R"((?i)\b(\d+|an?|one|a few) ?(s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?|mo|months?|)"
      R"(y|years?) ago\b|\b(just now|yesterday|today)\b|\b(vor|il y a|hace) \d+ \pL+)");
  std::uint64_t sum = 0;
  while (!text.empty()) {
    const auto time = kRelativeTime.find(text);
    const std::size_t before = time ? static_cast<std::size_t>(time->data() - text.data()) : text.size();
    for_each_word(text.substr(0, before), [&](std::string_view word) { sum += stable_hash(word); });
    text.remove_prefix(before + (time ? time->size() : 0));
  }
  return sum;
}

bool forbids_index(std::string_view robots) {
  static const Pattern kNoindex(R"((?i)(^|[ ,:])(noindex|none)($|[ ,\r]))");
  return kNoindex.matches(robots);
}

// Reads a page once, for all its facts.
class PageReader {
 public:
  explicit PageReader(std::string_view html) {
    scan_html(
        html, [this](const HtmlTag& tag) { read_tag(tag); },
        [this](std::string_view words, bool shown) {
          if (!shown) return;
          append_words(text, words);
          if (in_heading_ && look.heading == 0) look.heading = hash_of_headline(words);
        });
    for_each_word(text, [this](std::string_view word) { sample(word); });
  }

  std::string text;
  std::string data;  // what crawlers read besides the text
  std::uint64_t data_sum = 0;
  int marks = 0;
  Look look;

 private:
  void add(std::string_view part) {
    data.append(part).push_back('\n');
    data_sum += stable_hash(part);
  }

  void read_tag(const HtmlTag& tag) {
    if (tag.name == "a") return add(tag.attribute("href"));
    if (tag.name == "img") return add(fmt::format("{} {}", tag.attribute("src"), tag.attribute("alt")));
    if (tag.name == "meta") return read_meta(tag);
    in_heading_ = in_heading_ || tag.name == "h1";
    in_drawing_ = in_drawing_ || tag.name == "svg";
    if (tag.name == "title" && !in_drawing_ && !ascii::trim(tag.content).empty()) {
      marks |= mark::kTitle;
      look.title = hash_of_headline(tag.content);
      add(tag.content);
    } else if (tag.name == "script" &&
               ascii::starts_with_letters(tag.attribute("type"), "application/ld+json")) {
      marks |= mark::kJsonLd;
      add(tag.content);
    } else if (tag.name == "link") {
      const bool canonical = ascii::same_letters(tag.attribute("rel"), "canonical");
      if (canonical) marks |= mark::kCanonical;
      if (canonical || ascii::same_letters(tag.attribute("rel"), "alternate")) add(tag.attribute("href"));
    }
  }

  void read_meta(const HtmlTag& tag) {
    static const Pattern kRead(
        "(?i)^(description|keywords|author|robots|\\w+bot|(og|twitter|article|product):.*)$");
    const std::string_view name = tag.attribute(tag.attribute("name").empty() ? "property" : "name");
    if (!kRead.matches(name) && tag.attribute("itemprop").empty()) return;
    add(fmt::format("{} {}", name, tag.attribute("content")));
    if ((ascii::same_letters(name, "robots") || ascii::same_letters(name, "googlebot")) &&
        forbids_index(tag.attribute("content"))) {
      marks |= mark::kNoindex;
    }
  }

  void sample(std::string_view word) {
    const auto hash = static_cast<std::uint32_t>(stable_hash(word));
    if ((look.words.size() == kSampledWords && hash >= look.words.back()) || has_digit(word)) return;
    const auto place = std::ranges::lower_bound(look.words, hash);
    if (place == look.words.end() || *place != hash) look.words.insert(place, hash);
    if (look.words.size() > kSampledWords) look.words.pop_back();
  }

  bool in_heading_ = false;
  bool in_drawing_ = false;  // its titles are not the page's
};

std::optional<RenderFailure> unfit(const Capture& capture, const Headers& headers) {
  using enum RenderFailure::Kind;
  const int status = capture.status;
  if (is_turned_away(status) && !Answer{status}.denied())
    return RenderFailure{origin_down, fmt::format("the origin answered {}", status)};
  constexpr std::array kStored{200, 203, 401, 403, 404, 410, 451};
  const bool redirect = is_redirect(status);
  if (redirect && header_value(headers, "location").empty())
    return RenderFailure{rejected, fmt::format("status {} has no location", status)};
  if (!redirect && std::ranges::find(kStored, status) == kStored.end())
    return RenderFailure{rejected, fmt::format("status {} is not one to store", status)};
  if (status < 300 && ascii::trim(capture.html).empty()) return RenderFailure{rejected, "the page is empty"};
  if (capture.html.size() > kMaxSnapshotBytes)
    return RenderFailure{rejected, "the page is larger than 16 MiB"};
  return std::nullopt;
}

bool met_firewall(const Render& render) {
  const auto in_document = [](const SeenRequest& seen) {
    return seen.document && answer_of(seen).from_firewall;
  };
  const auto in_capture = [](const Capture& capture) {
    return is_from_firewall(capture.status, capture.headers);
  };
  return std::ranges::any_of(render.seen, in_document) || std::ranges::any_of(render.captures, in_capture);
}

struct Outline {
  std::string text;
  std::string tags;
  bool asks_password = false;
};

Outline outline_of(std::string_view html) {
  Outline outline{visible_text(html)};
  const auto on_tag = [&](const HtmlTag& tag) {
    // Routers add these as they load code, and point the canonical link at whatever address they are given.
    if (tag.name != "script" && tag.name != "link" && tag.name != "style") outline.tags += tag.name + ' ';
    outline.asks_password = outline.asks_password || ascii::same_letters(tag.attribute("type"), "password");
  };
  scan_html(html, on_tag, [](std::string_view, bool) {});
  return outline;
}

}  // namespace

double resemblance(const Look& one, const Look& other) {
  // The lowest hashes of the two together are a sample of all their words.
  std::vector<std::uint32_t> all;
  std::ranges::set_union(one.words, other.words, std::back_inserter(all));
  all.resize(std::min(all.size(), kSampledWords));
  const auto shared = std::ranges::count_if(all, [&](std::uint32_t word) {
    return std::ranges::binary_search(one.words, word) && std::ranges::binary_search(other.words, word);
  });
  return all.empty() ? 1 : static_cast<double>(shared) / static_cast<double>(all.size());
}

SnapshotFacts facts_of(Device device, int status, std::string_view headers, std::string_view html) {
  static const Pattern kRobotsHeader("(?m)^x-robots-tag:.*$");
  PageReader page(html);
  const std::int64_t text_hash = stable_hash(page.text);
  // Link headers name assets to preload.
  const std::int64_t head = stable_hash(headers.substr(0, headers.find("link: "))) ^ status;
  return {
      .device = device,
      .status = status,
      .etag = stable_hash(fmt::format("{} {} {}", status, stable_hash(html), headers)),
      .text_hash = text_hash ^ status,
      .text_bytes = static_cast<int>(page.text.size()),
      .content_hash = stable_hash(fmt::format("{} {}", text_hash, page.data)) ^ head,
      .gist = static_cast<std::int64_t>(gist_of_text(page.text) + page.data_sum) ^ head,
      .marks = page.marks | (forbids_index(kRobotsHeader.find(headers).value_or("")) ? mark::kNoindex : 0),
      .look = std::move(page.look)};
}

SnapshotFacts as_not_found(SnapshotFacts facts) {
  const int difference = std::exchange(facts.status, 404) ^ 404;
  for (std::int64_t* hash : {&facts.etag, &facts.text_hash, &facts.content_hash, &facts.gist})
    *hash ^= difference;
  return facts;
}

std::variant<std::vector<Snapshot>, RenderFailure> make_snapshots(const Render& render,
                                                                  std::span<const Device> devices) {
  if (met_firewall(render)) {
    return RenderFailure{RenderFailure::Kind::origin_down,
                         "a firewall answered in the origin's place; it can let site.secret through"};
  }
  if (render.failure) return *render.failure;
  std::vector<Snapshot> snapshots;
  for (const Device device : devices) {
    const auto capture = std::ranges::find(render.captures, device, &Capture::device);
    if (capture == render.captures.end())
      return RenderFailure{RenderFailure::Kind::failed, fmt::format("no snapshot for {}", name_of(device))};
    const Headers headers = safe_headers(capture->headers);
    if (auto failure = unfit(*capture, headers)) return *failure;
    // A page that refuses us may be a firewall's that does not say so.
    const std::string_view html = Answer{capture->status}.denied() ? std::string_view() : capture->html;
    Snapshot& snapshot = snapshots.emplace_back();
    for (const auto& [name, value] : headers) snapshot.headers += fmt::format("{}: {}\r\n", name, value);
    snapshot.html_bytes = html.size();
    if (!html.empty()) snapshot.body.gzip = gzip(html);
    snapshot.facts = facts_of(device, capture->status, snapshot.headers, html);
    const auto document = std::ranges::find(render.seen, true, &SeenRequest::document);
    snapshot.shell_title = document != render.seen.end() && keeps_shell_title(document->response_body, html);
  }
  return snapshots;
}

std::optional<NotFoundPage> NotFoundPage::learn(std::string_view made_up_url, const Render& made_up,
                                                const Render& home) {
  constexpr double kLikeHome = 0.95;
  constexpr std::size_t kMaxTextBytes = 64UL << 10;
  if (made_up.captures.empty() || home.captures.empty() || made_up.captures[0].status != 200)
    return std::nullopt;
  const std::string& html = made_up.captures[0].html;
  Outline outline = outline_of(html);
  const Look look = PageReader(html).look;
  const Look home_look = PageReader(home.captures[0].html).look;
  // An app that falls back to its home page or its login would lose that page too.
  if (outline.asks_password || outline.text.size() > kMaxTextBytes ||
      (look.heading == home_look.heading && resemblance(look, home_look) >= kLikeHome)) {
    return std::nullopt;
  }
  NotFoundPage page;
  page.segment_ = last_segment_of(made_up_url);
  page.text_ = std::move(outline.text);
  page.tags_ = std::move(outline.tags);
  return page;
}

bool NotFoundPage::matches(std::string_view url, std::string_view html) const {
  const Outline outline = outline_of(html);
  const std::size_t echo = text_.find(segment_);
  if (outline.tags != tags_ || echo == std::string::npos)
    return outline.tags == tags_ && outline.text == text_;
  // Any page that is made from its address alone would match, so this one must also say what it is.
  static const Pattern kSaysSo(
      "(?i)404|not found|n.t (be )?f(ou|i)nd|no such|n.t exist|nothing|no match|nicht "
      "gefunden|introuvable|no encontrad");
  if (!kSaysSo.matches(text_)) return false;
  const std::string path(path_of(url).substr(1));
  return std::ranges::any_of(std::array{path, percent_decode(path)}, [&](const std::string& own) {
    std::string expected = text_;
    for (auto at = echo; at != std::string::npos; at = expected.find(segment_, at + own.size()))
      expected.replace(at, segment_.size(), own);
    return expected == outline.text;
  });
}

}  // namespace prerenderd
