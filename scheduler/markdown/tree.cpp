#include "scheduler/markdown/tree.h"

#include <libxml/HTMLparser.h>

#include <algorithm>
#include <memory>
#include <unordered_map>

#include "scheduler/base/html.h"
#include "scheduler/base/text.h"

namespace prerenderd::markdown {
namespace {

// libxml2 searches all open elements for each stray end tag, and all of a tag's attributes for each new one.
// These limits keep its time in step with the page's size. The depth is where Chromium stops nesting.
constexpr std::size_t kMaxDepth = 512;
constexpr std::size_t kMaxAttributes = 512;

Tag tag_named(std::string_view name) {
  static const auto kTags = [] {
    std::unordered_map<std::string_view, Tag> tags;
    const auto add = [&](Tag tag, std::initializer_list<std::string_view> names) {
      for (const std::string_view each : names) tags.emplace(each, tag);
    };
    using enum Tag;
    add(block, {"address", "body", "center", "dd", "details", "div", "dl", "dt", "fieldset", "figcaption",
                "figure", "form", "hgroup", "legend", "p", "summary", "tbody", "tfoot", "thead"});
    add(unseen, {"audio", "canvas", "datalist", "iframe", "noembed", "noframes", "noscript", "rp", "style",
                 "svg", "template", "textarea", "video"});
    add(spaced, {"button", "label", "option"});
    add(header_or_footer, {"header", "footer"});
    add(heading, {"h1", "h2", "h3", "h4", "h5", "h6"});
    add(list, {"ul", "menu"});
    add(nav, {"nav", "search"});
    add(code, {"code", "kbd", "samp", "tt"});
    add(strong, {"b", "strong"});
    add(emphasis, {"em", "i"});
    add(deleted, {"del", "s", "strike"});
    tags.insert({{"title", title},      {"meta", meta},     {"link", link},        {"base", base},
                 {"script", script},    {"main", main},     {"article", article},  {"section", section},
                 {"aside", aside},      {"dialog", dialog}, {"ol", numbered_list}, {"li", item},
                 {"blockquote", quote}, {"pre", pre},       {"hr", rule},          {"table", table},
                 {"caption", caption},  {"tr", row},        {"td", cell},          {"th", header_cell},
                 {"a", anchor},         {"img", image},     {"br", line_break}});
    return tags;
  }();
  const auto found = kTags.find(name);
  return found == kTags.end() ? Tag::span : found->second;
}

std::string_view view(const xmlChar* text) {
  return text == nullptr ? "" : reinterpret_cast<const char*>(text);
}

// Where the first tag with too many attributes starts, or else the end. libxml2 finds tags even within
// <noscript> and its like, so those are searched too, and end the part if they nest further.
std::size_t readable_part(std::string_view html, int levels = 3) {
  if (levels == 0) return 0;
  std::size_t end = html.size();
  const auto check = [&](const HtmlTag& tag) {
    const bool holds_tags = !tag.content.empty() && tag.name != "script" && tag.name != "style";
    const char* within = nullptr;
    if (holds_tags && readable_part(tag.content, levels - 1) < tag.content.size())
      within = tag.content.data();
    if (tag.attributes.size() > kMaxAttributes) within = tag.attributes[0].name.data();
    if (within != nullptr) end = std::min(end, html.rfind('<', within - html.data() - 1));
  };
  scan_html(html, check, [](std::string_view, bool) {});
  return end;
}

}  // namespace

bool Node::has(std::string_view name) const {
  return std::ranges::find(attributes, name, &Attribute::first) != attributes.end();
}

std::string_view Node::attribute(std::string_view name) const {
  const auto found = std::ranges::find(attributes, name, &Attribute::first);
  return found == attributes.end() ? std::string_view() : found->second;
}

// Takes libxml2's events in place of its own tree, which costs several allocations a node.
class Tree::Builder {
 public:
  explicit Builder(Tree& tree) : memory_(tree.memory_), nodes_(tree.nodes_) {}

  // Adds to the tree, and returns how many bytes it took before the page became too deep.
  std::size_t read(std::string_view html) {
    [[maybe_unused]] static const bool kReady = (xmlInitParser(), true);
    const std::unique_ptr<htmlParserCtxt, decltype(&htmlFreeParserCtxt)> parser(htmlNewParserCtxt(),
                                                                                htmlFreeParserCtxt);
    if (!parser) throw std::bad_alloc();
    parser_ = parser.get();
    parser->_private = this;
    xmlSAXHandler& events = *parser->sax;
    events = {};
    events.startElement = [](void* from, const xmlChar* name, const xmlChar** attributes) {
      of(from).open(view(name), attributes);
    };
    events.endElement = [](void* from, const xmlChar*) { of(from).close(); };
    events.characters = events.ignorableWhitespace = [](void* from, const xmlChar* text, int size) {
      of(from).text_.append(reinterpret_cast<const char*>(text), size);
    };
    taken_ = html.size();
    htmlCtxtReadMemory(parser_, html.data(), static_cast<int>(html.size()), nullptr, "UTF-8",
                       HTML_PARSE_RECOVER | HTML_PARSE_NOERROR | HTML_PARSE_NOWARNING | HTML_PARSE_NONET |
                           HTML_PARSE_IGNORE_ENC | static_cast<int>(XML_PARSE_HUGE));
    while (!open_.empty()) close();
    return taken_;
  }

 private:
  static Builder& of(void* parser) {
    return *static_cast<Builder*>(static_cast<htmlParserCtxt*>(parser)->_private);
  }

  std::string_view keep(std::string_view text) {
    auto* const copy = static_cast<char*>(memory_.allocate(text.size() + 1, 1));
    return {copy, text.copy(copy, text.size())};
  }

  void open(std::string_view name, const xmlChar** pairs) {
    end_text();
    if (open_.size() == kMaxDepth) {
      taken_ = std::min(taken_, static_cast<std::size_t>(xmlByteConsumed(parser_)) + 1);
      return xmlStopParser(parser_);
    }
    std::size_t count = 0;
    while (pairs != nullptr && pairs[2 * count] != nullptr) ++count;
    auto* const attributes = std::pmr::polymorphic_allocator<Node::Attribute>(&memory_).allocate(count);
    for (std::size_t i = 0; i < count; ++i)
      std::construct_at(attributes + i, keep(view(pairs[2 * i])), keep(view(pairs[2 * i + 1])));
    open_.push_back(nodes_.size());
    Node& node = nodes_.emplace_back(Node{tag_named(name), 1, keep(name), {attributes, count}});
    if (node.tag == Tag::unseen && node.has("shadowrootmode")) node.tag = Tag::span;
    if (node.attribute("role") == "main") node.tag = Tag::main;
  }

  void close() {
    end_text();
    if (open_.empty()) return;
    nodes_[open_.back()].size = static_cast<std::uint32_t>(nodes_.size() - open_.back());
    open_.pop_back();
  }

  void end_text() {
    if (!text_.empty()) nodes_.push_back({Tag::text, 1, keep(text_)});
    text_.clear();
  }

  std::pmr::memory_resource& memory_;
  std::vector<Node>& nodes_;
  std::vector<std::size_t> open_;
  std::string text_;  // libxml2 gives it in pieces
  htmlParserCtxt* parser_ = nullptr;
  std::size_t taken_ = 0;
};

Tree::Tree(std::string_view html) : memory_(2 * html.size() + 1), nodes_(1) {
  nodes_.reserve(html.size() / 16);  // enough for most pages, so that they are never copied
  const std::string valid = valid_text(html);
  html = valid;
  Builder builder(*this);
  const std::size_t taken = builder.read(html.substr(0, readable_part(html)));
  if (taken < html.size()) {
    // The rest may be the end of the main content, so it counts as such if the page marks any.
    const bool marked = std::ranges::find(nodes_, Tag::main, &Node::tag) != nodes_.end();
    builder.read((marked ? "<main>" : "<p>") + visible_text(html.substr(taken)));
  }
  nodes_.front().size = static_cast<std::uint32_t>(nodes_.size());
}

}  // namespace prerenderd::markdown
