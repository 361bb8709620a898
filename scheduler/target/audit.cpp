#include "scheduler/target/audit.h"

#include <nlohmann/json.hpp>

#include <array>
#include <set>

#include "scheduler/base/ascii.h"
#include "scheduler/base/html.h"
#include "scheduler/base/text.h"
#include "scheduler/markdown/tree.h"
#include "scheduler/render/status.h"
#include "scheduler/target/snapshot.h"
#include "scheduler/url/url.h"

namespace prerenderd {
namespace {

// About fifty words of English. Bytes, unlike words, can be counted in any script.
constexpr std::size_t kThinTextBytes = 250;
constexpr std::size_t kGooglebotBytes = 2UL << 20;
constexpr std::size_t kMaxLinks = 500;
constexpr std::size_t kMaxTitleBytes = 300;

constexpr std::array<FindingKind, 14> kKinds{{
    {Flaw::gone, "listed_gone", true, "A sitemap lists a page that is gone. Take it out, or bring it back."},
    {Flaw::redirect, "listed_redirect", true, "A sitemap lists a redirect. List its destination instead."},
    {Flaw::noindex, "listed_noindex", true, "A sitemap lists a page that is noindex. Drop one of the two."},
    {Flaw::missing_title, "missing_title", true, "Give the page a title."},
    {Flaw::shell_title, "shell_title", true,
     "The app leaves the shell's title. Set document.title on each page."},
    {Flaw::invalid_json_ld, "invalid_json_ld", true,
     "Its JSON-LD does not parse. Make it with JSON.stringify."},
    {Flaw::too_large, "too_large", true,
     "It has content past the 2 MB that Googlebot reads. Move inline styles and data out, or split the "
     "page."},
    {Flaw::broken_link, "broken_link", true,
     "It links to a page of the site that is gone. Mend or drop the link."},
    {Flaw::duplicate_title, "duplicate_title", false,
     "Another page has the same title. Give each its own, or point the copies' canonical links at one."},
    {Flaw::canonical_elsewhere, "canonical_elsewhere", false,
     "Its canonical link names another page, which is indexed in its place. Correct it unless that is "
     "meant."},
    {Flaw::missing_canonical, "missing_canonical", false, "Add a canonical link with the page's own URL."},
    {Flaw::missing_description, "missing_description", false, "Add a meta description for search results."},
    {Flaw::missing_h1, "missing_h1", false, "Give the page an h1 that says what it is about."},
    {Flaw::thin_content, "thin_content", false,
     "It has under 250 bytes of text. Check that the render waits for its content, or add some."},
}};

std::string words_of(std::string_view text) {
  std::string words;
  append_words(words, text);
  return words;
}

// The scanner leaves entities as they were written, and few titles or links have any.
std::string decoded(std::string_view text) {
  if (text.find('&') == std::string_view::npos) return std::string(text);
  std::string escaped;
  for (const char c : text) escaped += c == '<' ? std::string("&lt;") : std::string(1, c);
  const markdown::Tree tree("<p>" + escaped);
  std::string plain;
  for (const markdown::Node& node : tree.root().descendants()) {
    if (node.tag == markdown::Tag::text) plain += node.text;
  }
  return plain;
}

// The parts of a page that the audit looks at. Its views point into the page.
struct Parts {
  explicit Parts(std::string_view html) {
    const auto late = [&](std::string_view part) {
      return static_cast<std::size_t>(part.data() - html.data()) + part.size() > kGooglebotBytes;
    };
    scan_html(
        html,
        [&](const HtmlTag& tag) {
          if (read(tag)) cut_off = cut_off || (!tag.content.empty() && late(tag.content));
        },
        [&](std::string_view text, bool shown) {
          if (!shown || ascii::trim(text).empty()) return;
          text_bytes += ascii::trim(text).size();
          cut_off = cut_off || late(text);
        });
  }

  // True if search engines read the tag's content.
  bool read(const HtmlTag& tag) {
    static const Pattern kJsonLd(R"((?i)^\s*application/ld\+json)");
    in_drawing = in_drawing || tag.name == "svg";
    has_h1 = has_h1 || tag.name == "h1";
    if (tag.name == "a" && !tag.attribute("href").empty()) links.push_back(tag.attribute("href"));
    if (tag.name == "base" && base.empty()) base = tag.attribute("href");
    if (tag.name == "link" && canonical.empty() && ascii::same_letters(tag.attribute("rel"), "canonical"))
      canonical = ascii::trim(tag.attribute("href"));
    if (tag.name == "meta" && ascii::same_letters(tag.attribute("name"), "description"))
      has_description = has_description || !ascii::trim(tag.attribute("content")).empty();
    if (tag.name == "title" && !in_drawing && title.empty()) {
      title = words_of(decoded(tag.content));
      return true;
    }
    if (tag.name != "script" || !kJsonLd.matches(tag.attribute("type"))) return false;
    bad_json_ld = bad_json_ld || !nlohmann::json::accept(tag.content);
    return true;
  }

  std::string title;
  std::string_view base;
  std::string_view canonical;
  std::vector<std::string_view> links;
  std::size_t text_bytes = 0;
  bool in_drawing = false;  // its titles are not the page's
  bool has_h1 = false;
  bool has_description = false;
  bool bad_json_ld = false;
  bool cut_off = false;
};

}  // namespace

std::span<const FindingKind> finding_kinds() {
  return kKinds;
}

const FindingKind* finding_named(std::string_view name) {
  const auto* found = std::ranges::find(kKinds, name, &FindingKind::name);
  return found == kKinds.end() ? nullptr : found;
}

Audit audit(const Site& site, const AuditedPage& page) {
  if (page.status == 404 || page.status == 410) return {bit(Flaw::gone)};
  if (is_redirect(page.status)) return {bit(Flaw::redirect)};
  if (page.status / 100 != 2) return {};

  const Parts parts(page.html);
  const std::string base = resolve_url(page.url, decoded(parts.base)).value_or(std::string(page.url));
  const auto target_of = [&](std::string_view reference) -> std::optional<TargetId> {
    const auto key = site.key(resolve_url(base, decoded(reference)).value_or(""));
    const auto* found = std::get_if<UrlKey>(&key);
    return found != nullptr ? std::optional(found->id) : std::nullopt;
  };
  Audit result{.title = one_line(parts.title, kMaxTitleBytes)};
  std::set<TargetId> links;
  for (const std::string_view link : parts.links) {
    if (const auto target = target_of(link)) links.insert(*target);
    if (links.size() == kMaxLinks) break;
  }
  result.links.assign(links.begin(), links.end());

  // Nobody will find the page, so how it would look in search results does not matter.
  if ((facts_of(Device::desktop, page.status, page.headers, page.html).marks & mark::kNoindex) != 0) {
    result.flaws = bit(Flaw::noindex);
    return result;
  }
  const bool elsewhere =
      !parts.canonical.empty() && target_of(parts.canonical) != TargetId{stable_hash(page.url)};
  result.indexable = !elsewhere && !parts.title.empty();
  const auto note = [&](Flaw flaw, bool found) { result.flaws |= found ? bit(flaw) : 0; };
  note(Flaw::missing_title, parts.title.empty());
  // A shell's title is usually written for the home page.
  note(Flaw::shell_title, page.shell_title && path_and_query_of(page.url) != "/");
  note(Flaw::missing_description, !parts.has_description);
  note(Flaw::missing_h1, !parts.has_h1);
  note(Flaw::missing_canonical, parts.canonical.empty());
  note(Flaw::canonical_elsewhere, elsewhere);
  note(Flaw::thin_content, parts.text_bytes < kThinTextBytes);
  note(Flaw::invalid_json_ld, parts.bad_json_ld);
  note(Flaw::too_large, parts.cut_off);
  return result;
}

bool keeps_shell_title(std::string_view document, std::string_view rendered) {
  const Parts shell(document);
  if (shell.title.empty() || shell.text_bytes >= kThinTextBytes) return false;
  const Parts page(rendered);
  return page.title == shell.title && page.text_bytes > 2 * shell.text_bytes;
}

}  // namespace prerenderd
