#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "scheduler/base/ascii.h"
#include "scheduler/base/html.h"
#include "scheduler/base/text.h"
#include "scheduler/source/json_values.h"
#include "scheduler/source/rule_source.h"
#include "scheduler/source/xpath.h"

namespace prerenderd {
namespace {

using nlohmann::json;
using Values = std::vector<const json*>;

// Sorted, since the order of matches is not a change.
void set_field(Fields& fields, const std::string& name, const Values& matches) {
  if (matches.empty()) return;
  std::vector<std::string> texts;
  texts.reserve(matches.size());
  for (const json* match : matches) texts.push_back(match->dump());
  std::ranges::sort(texts);
  fields[name] = fmt::to_string(fmt::join(texts, ", "));
}

Fields named_fields(const Rule& rule, const Values& roots) {
  Fields fields;
  for (const auto& [name, pointer] : rule.fields) {
    Values matches;
    for (const json* root : roots) select(*root, pointer, matches);
    set_field(fields, name, matches);
  }
  return fields;
}

Fields json_fields(const Rule& rule, std::string_view body) {
  const auto answer = parse_json(body);
  if (!answer) return {};
  if (!rule.fields.empty()) return named_fields(rule, {&*answer});
  Fields fields;
  flatten(*answer, "", fields);
  return fields;
}

// JSON-LD lets one value stand wherever a list may.
void add_items(const json& value, Values& items) {
  if (value.is_array()) {
    for (const json& item : value) add_items(item, items);
  } else if (!value.is_null()) {
    items.push_back(&value);
  }
}

// At any depth, since offers also sit under variants and lists, or in a graph beside their product.
void find_offers(const json& value, Values& offers) {
  if (!value.is_structured()) return;
  if (const auto type = value.find("@type"); type != value.end() && *type == "Offer") {
    offers.push_back(&value);
    return;
  }
  for (const auto& item : value.items()) {
    if (item.key() == "offers") {
      add_items(item.value(), offers);
    } else {
      find_offers(item.value(), offers);
    }
  }
}

Fields jsonld_fields(const Rule& rule, std::string_view html) {
  json blocks = json::array();
  const auto read_block = [&](const HtmlTag& tag) {
    if (tag.name != "script" || !ascii::starts_with_letters(tag.attribute("type"), "application/ld+json"))
      return;
    // Templates often leave line breaks, or text of an older encoding, inside strings.
    std::string text = valid_text(tag.content);
    std::ranges::replace_if(text, ascii::is_control, ' ');
    if (auto block = parse_json(text)) blocks.push_back(std::move(*block));
  };
  scan_html(html, read_block, [](std::string_view, bool) {});

  Values found;
  if (rule.fields.empty()) {
    Fields fields;
    find_offers(blocks, found);
    set_field(fields, "offers", found);
    return fields;
  }
  add_items(blocks, found);
  for (std::size_t i = 0; i < found.size(); ++i) {
    if (const auto graph = found[i]->find("@graph"); graph != found[i]->end()) add_items(*graph, found);
  }
  return named_fields(rule, found);
}

Fields text_fields(const Rule& rule, std::string_view html) {
  const std::string text = rule.xpath.empty() ? visible_text(html) : text_at(html, rule.xpath).value_or("");
  if (text.empty()) return {};
  return {{"text", text}};
}

Fields fields_of(const Rule& rule, const Answer& answer) {
  const std::string status(kStatusField);
  if (answer.from_firewall) return {};
  if (const auto declared = rule.statuses.find(answer.status); declared != rule.statuses.end()) {
    return {{status, declared->second}};
  }
  if (answer.gone() || (answer.moved() && rule.source != Rule::Source::json))
    return {{status, answer.status_text()}};
  if (!answer.ok()) return {};
  if (rule.source == Rule::Source::json) return json_fields(rule, answer.body);
  return rule.source == Rule::Source::jsonld ? jsonld_fields(rule, answer.body)
                                             : text_fields(rule, answer.body);
}

}  // namespace

std::optional<Fields> extract(const Rule& rule, const Answer& answer) {
  const Fields fields = fields_of(rule, answer);
  if (fields.empty()) return std::nullopt;
  return bounded(fields);
}

}  // namespace prerenderd
