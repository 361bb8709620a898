#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "scheduler/base/ascii.h"
#include "scheduler/base/html.h"
#include "scheduler/base/pattern.h"
#include "scheduler/source/json_values.h"
#include "scheduler/source/learned_source.h"

namespace prerenderd {
namespace {

constexpr auto npos = std::string_view::npos;

bool is_per_request(std::string_view name) {
  static const Pattern kName(
      "(?i)csrf|xsrf|(^|[-_:]|wp)nonce$|^_token$|authenticity_token|verificationtoken|^(sentry-trace|baggage|"
      "traceparent)$");
  return !name.empty() && kName.matches(name);
}

std::string unescape_quotes(std::string_view text) {
  constexpr std::string_view kQuote = "&quot;";
  std::string out;
  for (std::size_t at = text.find(kQuote); at != npos; at = text.find(kQuote)) {
    out.append(text.substr(0, at)) += '"';
    text.remove_prefix(at + kQuote.size());
  }
  return out.append(text);
}

// Splits a document finely, so that masking its noise hides as little else as can be.
class DocumentFields {
 public:
  explicit DocumentFields(Fields& in_any_order) : in_any_order_(in_any_order) {}

  Fields read(std::string_view html) && {
    scan_html(
        html, [this](const HtmlTag& tag) { add_tag(tag); },
        [this](std::string_view text, bool shown) {
          append_words(fields_[shown ? "text" : "templates"], text);
        });
    std::erase_if(fields_, [](const auto& field) { return field.second.empty(); });
    fields_.try_emplace("text");
    return std::move(fields_);
  }

 private:
  void add_tag(const HtmlTag& tag) {
    if (tag.name == "meta" || tag.name == "input") {
      const std::string_view name = tag.attribute(tag.attribute("name").empty() ? "property" : "name");
      if (is_per_request(name)) return;
      if (!name.empty()) {
        add_data(fmt::format("{} {}", tag.name, name),
                 tag.attribute(tag.name == "meta" ? "content" : "value"));
        return;
      }
    }
    for (const HtmlTag::Attribute& attribute : tag.attributes) {
      if (!is_per_request(attribute.name)) add_data(field_for(tag, attribute.name), attribute.value);
    }
    if (ascii::trim(tag.content).empty()) return;
    if (tag.name == "script") {
      add_script(tag);
    } else {
      append_words(fields_[tag.name == "style" ? "inline styles" : tag.name], tag.content);
    }
  }

  static std::string field_for(const HtmlTag& tag, std::string_view attribute) {
    if (tag.name == "script" && ascii::same_letters(attribute, "src")) return std::string(kScriptsField);
    if (!ascii::same_letters(attribute, "href")) return fmt::format("@{}", attribute);
    if (ascii::same_letters(tag.attribute("rel"), "stylesheet")) return std::string(kStylesField);
    return "links";
  }

  // Frameworks pass a page's data as JSON in an attribute.
  void add_data(const std::string& name, std::string_view value) {
    const auto data = value.starts_with('{') ? parse_json(unescape_quotes(value)) : std::nullopt;
    if (data) {
      add_json(*data, name);
    } else {
      append_value(fields_[name], value.empty() ? "\"\"" : value);
    }
  }

  // JSON alone, or with code around it, as in `window.state = {...};`.
  void add_script(const HtmlTag& tag) {
    const std::string name = fmt::format("script {}", ++scripts_);
    std::string_view code = ascii::trim(tag.content);
    const std::size_t open = code.starts_with('[') ? 0 : code.find('{');
    const std::size_t close = code.rfind(code.starts_with('[') ? ']' : '}');
    if (open < close && close != npos) {
      if (const auto data = parse_json(code.substr(open, close + 1 - open))) {
        add_json(*data, name);
        append_words(fields_[name], code.substr(0, open));
        code.remove_prefix(close + 1);
      }
    }
    append_words(fields_[name], code);
  }

  void add_json(const nlohmann::json& data, const std::string& name) {
    flatten(data, name, fields_);
    flatten_in_any_order(data, name, in_any_order_);
  }

  Fields fields_;
  Fields& in_any_order_;
  int scripts_ = 0;
};

// Sets apart what looks like a time or an id, so that masking those hides nothing else.
Fields text_fields(std::string_view text) {
  constexpr std::size_t kContextBytes = 8;  // of the text before one, to name it
  constexpr std::size_t kMaxSplitBytes = 256UL << 10;
  static const Pattern kStamp(
      R"((\w{3}, \d\d? \w{3} \d{4} |\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d(\.\d+)?|\b[[:xdigit:]]{8}(-?[[:xdigit:]]{4}){2,6}\b|\b\d{10,}(\.\d+)?)");
  if (text.size() > kMaxSplitBytes) return {{std::string(kBodyField), std::string(text)}};
  Fields fields;
  std::string& body = fields[std::string(kBodyField)];
  while (const auto stamp = kStamp.find(text)) {
    const auto at = static_cast<std::size_t>(stamp->data() - text.data());
    body.append(text.substr(0, at));
    append_value(fields["after " + body.substr(body.size() - std::min(body.size(), kContextBytes))], *stamp);
    body += '#';
    text.remove_prefix(at + stamp->size());
  }
  body.append(text);
  return fields;
}

// GraphQL reports a failure with status 200. An error that says "not found" or "not allowed" is an answer.
bool is_graphql_failure(const nlohmann::json& answer) {
  static const Pattern kAnswer("(?i)not[ _]?found|unauth|not auth|forbidden|denied");
  if (answer.is_array()) return std::ranges::any_of(answer, is_graphql_failure);
  if (!answer.contains("errors") || !answer["errors"].is_array() || answer["errors"].empty()) return false;
  if (!answer.contains("data")) return answer.size() == 1 + answer.count("extensions");
  const nlohmann::json& data = answer["data"];
  if (data.is_null() || data.empty()) return true;
  const auto is_null = [](const nlohmann::json& value) { return value.is_null(); };
  return std::ranges::any_of(answer["errors"], [&](const nlohmann::json& error) {
    return !kAnswer.matches(error.dump()) && (error.contains("path") || std::ranges::any_of(data, is_null));
  });
}

}  // namespace

std::optional<Fields> learned_fields(const Answer& answer, Fields* list_sums) {
  static const Pattern kHtml(R"((?i)^\s*(text/html|application/xhtml))");
  static const Pattern kJson(R"((?i)^[^;]*[/+]json\s*(;|$))");
  static const Pattern kNotText(
      R"((?i)^\s*(image/[^s]|audio/|video/|font/|text/event-stream|application/pdf))");
  if (answer.gone() || answer.moved() || answer.denied())
    return bounded({{std::string(kStatusField), answer.status_text()}});
  if (!answer.ok()) return std::nullopt;
  // Browsers drop a byte order mark. Servers send Markdown as application/octet-stream.
  const std::string_view body = answer.body.substr(answer.body.starts_with("\xEF\xBB\xBF") ? 3 : 0);
  Fields fields;
  Fields more;
  if (body.empty() || kNotText.matches(answer.content_type) || body.find('\0') != npos) {
    fields[std::string(kBodyField)] =
        body.empty() ? "" : fmt::format("#{:016x}", std::uint64_t(stable_hash(body)));
  } else if (const auto data = parse_json(body)) {
    if (is_graphql_failure(*data)) return std::nullopt;
    std::map<std::string, ListSums> lists;
    flatten(*data, "", fields, list_sums != nullptr ? &lists : nullptr);
    for (const auto& [name, sums] : lists) {
      if (fields[name].size() > kMaxFieldValueBytes && list_sums->size() < kMaxFields)
        (*list_sums)[name] = sums.text();
    }
    flatten_in_any_order(*data, "", more);
  } else if (kJson.matches(answer.content_type)) {
    return std::nullopt;
  } else {
    fields = kHtml.matches(answer.content_type) ? DocumentFields(more).read(body) : text_fields(body);
  }
  // Each part has a bound of its own, so that what does not fit of one leaves the other as it is.
  fields = bounded(fields);
  for (auto& [name, value] : bounded(more))
    fields[name == kOverflowField ? name + std::string(kAnyOrder) : name] = std::move(value);
  if (!answer.total.empty()) fields[std::string(kTotalField)] = shortened(answer.total, kMaxFieldValueBytes);
  return fields;
}

}  // namespace prerenderd
