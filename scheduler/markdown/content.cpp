#include "scheduler/markdown/content.h"

#include <algorithm>
#include <unordered_set>

#include "scheduler/base/ascii.h"
#include "scheduler/base/pattern.h"

namespace prerenderd::markdown {
namespace {

using Words = std::unordered_set<std::string_view>;

bool has_any(std::string_view words, const Words& wanted) {
  for (std::string_view word = next_word(words); !word.empty(); word = next_word(words)) {
    if (wanted.contains(word)) return true;
  }
  return false;
}

bool is_never_text(const Node& node) {
  return node.tag == Tag::unseen || node.tag == Tag::script || node.tag == Tag::title;
}

// A closed tab or accordion is content all the same, and a reader of Markdown cannot open it.
bool is_hidden(const Node& node) {
  static const Pattern kHiding(R"((?i)(^|[;\s])(display\s*:\s*none|visibility\s*:\s*hidden))");
  if (node.attribute("role") == "tabpanel" || node.attribute("hidden") == "until-found") return false;
  return node.has("hidden") || (node.has("style") && kHiding.matches(node.attribute("style")));
}

// As in ARIA, a header, footer or aside belongs to the site unless it lies within the content.
bool is_furniture(const Node& node, bool in_main, bool in_section) {
  static const Words kRoles{"navigation", "banner",  "contentinfo", "complementary", "search",
                            "menu",       "menubar", "toolbar",     "dialog",        "alertdialog"};
  if (node.tag == Tag::header_or_footer && !in_main && !in_section) return true;
  if (node.tag == Tag::aside && !in_section) return true;
  return node.tag == Tag::nav || node.tag == Tag::dialog || has_any(node.attribute("role"), kRoles);
}

// Weaker signs. An open dialog puts aria-hidden on the whole app, and names may mean something else.
bool seems_furniture(const Node& node, bool in_content) {
  static const Words kAnywhere{"navbar",        "breadcrumb",           "breadcrumbs",
                               "skip-link",     "cookie-banner",        "cookie-consent",
                               "cookie-notice", "onetrust-consent-sdk", "CybotCookiebotDialog"};
  static const Words kAroundContent{"nav",    "navigation",  "sidebar",     "header",      "footer",
                                    "topbar", "site-header", "site-footer", "menu-content"};
  if (node.attribute("aria-hidden") == "true") return true;
  if (node.tag == Tag::heading) return false;  // its id is made of its text
  return std::ranges::any_of(std::array{node.attribute("id"), node.attribute("class")}, [&](auto names) {
    return has_any(names, kAnywhere) || (!in_content && has_any(names, kAroundContent));
  });
}

}  // namespace

std::string_view next_word(std::string_view& words) {
  const auto* const start = std::ranges::find_if_not(words, ascii::is_space);
  const auto* const end = std::find_if(start, words.end(), ascii::is_space);
  words = {end, words.end()};
  return {start, end};
}

Content::Content(const Node& root, Scope scope) : root_(root), scope_(scope), left_out_(root.size) {
  for (const Node& node : root.descendants()) {
    if (node.tag == Tag::main || node.tag == Tag::article || (node.tag == Tag::heading && node.text == "h1"))
      landmarks_.push_back(&node);
  }
  survey(root, false, false);
  if (scope != Scope::main || tops_.empty()) tops_ = {&root};
}

bool Content::holds_content(const Node& node) const {
  const auto next = std::ranges::lower_bound(landmarks_, &node);
  return next != landmarks_.end() && *next < &node + node.size;
}

void Content::survey(const Node& node, bool in_main, bool in_section) {
  if (node.tag == Tag::text) return;
  // Some sites hide the whole document until their scripts have run.
  const bool judged = scope_ != Scope::all && node.text != "html" && node.text != "body";
  if (is_never_text(node) ||
      (judged && (is_hidden(node) || is_furniture(node, in_main, in_section) ||
                  (seems_furniture(node, in_main || in_section) && !holds_content(node))))) {
    left_out_[&node - &root_] = true;
    return;
  }
  if (node.tag == Tag::main && !in_main) tops_.push_back(&node);
  in_main = in_main || node.tag == Tag::main;
  in_section = in_section || node.tag == Tag::article || node.tag == Tag::section;
  // Highlighters give the parts of code class names of every kind.
  if (node.tag == Tag::pre) in_main = true;
  node.each_child([&](const Node& child) { survey(child, in_main, in_section); });
}

}  // namespace prerenderd::markdown
