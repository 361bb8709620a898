#include "scheduler/markdown/markdown.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "scheduler/base/ascii.h"
#include "scheduler/markdown/body.h"
#include "scheduler/markdown/writer.h"
#include "scheduler/url/site.h"

namespace prerenderd {
namespace {

using markdown::Content;
using markdown::Node;
using markdown::Tag;

// What a page says about itself. The first of each counts, as in a browser.
struct Metadata {
  std::string title;
  std::string_view description;
  std::string_view shared_title;
  std::string_view shared_description;
  std::string_view canonical;
  std::string_view base;
  std::vector<std::string> json_ld;
};

std::string text_within(const Node& node) {
  std::string text;
  for (const Node& within : node.descendants()) text += within.tag == Tag::text ? within.text : "";
  return text;
}

void gather(const Node& node, Metadata& found) {
  const auto take = [&](std::string_view& into, std::string_view attribute) {
    if (into.empty()) into = node.attribute(attribute);
  };
  if (node.tag == Tag::title) {
    if (found.title.empty()) found.title = text_within(node);
  } else if (node.tag == Tag::meta) {
    if (ascii::same_letters(node.attribute("name"), "description")) take(found.description, "content");
    if (node.attribute("property") == "og:title") take(found.shared_title, "content");
    if (node.attribute("property") == "og:description") take(found.shared_description, "content");
  } else if (node.tag == Tag::link) {
    if (ascii::same_letters(ascii::trim(node.attribute("rel")), "canonical")) take(found.canonical, "href");
  } else if (node.tag == Tag::base) {
    take(found.base, "href");
  } else if (node.tag == Tag::script) {
    if (ascii::starts_with_letters(ascii::trim(node.attribute("type")), "application/ld+json"))
      found.json_ld.push_back(text_within(node));
  } else if (node.tag != Tag::unseen) {
    node.each_child([&](const Node& child) { gather(child, found); });
  }
}

// A JSON string is a YAML string too.
std::string front_matter_line(std::string_view key, std::string_view text) {
  const std::string words = markdown::collapse(text);
  if (words.empty()) return {};
  return fmt::format("{}: {}\n", key,
                     nlohmann::json(words).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
}

}  // namespace

std::string to_markdown(std::string_view html, std::string_view url) {
  const markdown::Tree tree(html);
  Metadata page;
  gather(tree.root(), page);
  const auto resolved = [&](std::string_view against, std::string_view reference) {
    if (reference.empty() || reference.size() > kMaxUrlBytes) return std::string(url);
    return markdown::absolute_url(against, reference).value_or(std::string(url));
  };
  const std::string base = resolved(url, page.base);

  std::string body;
  for (const auto scope : {Content::Scope::main, Content::Scope::without_furniture, Content::Scope::all}) {
    if (body.empty()) body = write_body(Content(tree.root(), scope), base, 4 * html.size() + (64 << 10));
  }
  markdown::Writer data;
  for (const std::string& json : page.json_ld) data.code_block(ascii::trim(json), "json");

  std::string text = fmt::format(
      "---\n{}{}{}---\n", front_matter_line("title", page.title.empty() ? page.shared_title : page.title),
      front_matter_line("description", page.description.empty() ? page.shared_description : page.description),
      front_matter_line("canonical", resolved(base, page.canonical)));
  for (const std::string& part : {std::move(body), data.finish()})
    text.append(part.empty() ? "" : "\n").append(part);
  return text;
}

}  // namespace prerenderd
