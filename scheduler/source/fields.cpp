#include "scheduler/source/fields.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "scheduler/base/ascii.h"
#include "scheduler/base/ids.h"
#include "scheduler/base/pattern.h"
#include "scheduler/base/text.h"

namespace prerenderd {
namespace {

using nlohmann::json;

std::string dump(const json& value) {
  return value.dump(-1, ' ', false, json::error_handler_t::replace);
}

std::string hash_suffix(std::string_view bytes) {
  return fmt::format("...#{:016x}", static_cast<std::uint64_t>(stable_hash(bytes)));
}

// With lengths, so that no two sets of fields give the same bytes.
void append_field(std::string& out, const Fields::value_type& field) {
  out += fmt::format("{}:{}{}:{}", field.first.size(), field.first, field.second.size(), field.second);
}

// Such a short name is also a language's, or that of a person's history.
bool is_report(std::string_view field, std::string_view value) {
  return reports_on_request(field) && (field.size() > 3 || !value.starts_with('"'));
}

// Whether a value is an address with a credential among its parameters.
bool has_secret_parameter(std::string_view value) {
  static const Pattern kParameter(R"([?&][\w.%-]+=)");
  while (const auto found = kParameter.find(value)) {
    if (names_credential(found->substr(1, found->size() - 2))) return true;
    value.remove_prefix(found->data() + found->size() - value.data());
  }
  return false;
}

}  // namespace

bool reports_on_request(std::string_view field) {
  static const Pattern kReport(
      R"((?i)^/(ms|took|cv|extensions/(cost|tracing)/.*|responses/\*/took.*)$|)"
      R"(/(processingTim(e|ings)MS|serverTimeMS|search_time_ms|queryID|requestUid|request_?id)(/| \(|$))");
  return kReport.matches(field);
}

std::string shortened(std::string_view bytes, std::size_t limit) {
  std::string text = valid_text(bytes.substr(0, limit));
  std::ranges::replace_if(text, ascii::is_control, ' ');
  if (text == bytes) return text;
  const std::string suffix = hash_suffix(bytes);
  std::size_t keep = std::min(text.size(), limit - suffix.size());
  while (keep > 0 && (static_cast<unsigned char>(text[keep]) & 0xC0U) == 0x80) --keep;
  return text.substr(0, keep) + suffix;
}

void append_value(std::string& values, std::string_view value) {
  constexpr std::size_t kFoldAt = 4096;
  if (values.size() > kFoldAt) values = shortened(values, kMaxFieldValueBytes);
  if (!values.empty()) values += ", ";
  values += value;
}

Fields bounded(const Fields& fields) {
  std::vector<const Fields::value_type*> order;
  order.reserve(fields.size());
  for (const auto& field : fields) order.push_back(&field);
  // Short names lie near the top of an answer, as do the timestamps that need a field of their own.
  std::ranges::sort(order, [](const auto* a, const auto* b) {
    return a->first.size() != b->first.size() ? a->first.size() < b->first.size() : a->first < b->first;
  });

  Fields kept;
  std::string others;
  for (const auto* field : order) {
    if (fields.size() <= kMaxFields || kept.size() + 1 < kMaxFields) {
      kept[shortened(field->first, kMaxFieldNameBytes)] = shortened(field->second, kMaxFieldValueBytes);
    } else {
      append_field(others, *field);
    }
  }
  if (!others.empty()) kept[std::string(kOverflowField)] = hash_suffix(others);
  return kept;
}

std::int64_t fingerprint(const Fields& fields) {
  std::string bytes;
  for (const auto& field : fields) append_field(bytes, field);
  return stable_hash(bytes);
}

std::string encode(const Fields& fields) {
  return dump(fields);
}

Fields decode_fields(std::string_view text) {
  const json object = json::parse(text, nullptr, false);
  Fields fields;
  if (!object.is_object()) return fields;
  for (const auto& [name, value] : object.items()) {
    if (value.is_string()) fields[name] = value.get<std::string>();
  }
  return fields;
}

Fields without_request_reports(Fields fields) {
  std::erase_if(fields, [](const auto& field) { return is_report(field.first, field.second); });
  return fields;
}

std::vector<FieldChange> differences(const Fields& before, const Fields& after) {
  std::vector<FieldChange> changes;
  for (const auto& [name, from] : before) {
    const auto to = after.find(name);
    if (to == after.end()) {
      changes.push_back({name, from, ""});
    } else if (to->second != from) {
      changes.push_back({name, from, to->second});
    }
  }
  // Answers that version 0.1.0 stored lack these two kinds. Their arrival is no news in any answer, since it
  // comes with that of another field.
  for (const auto& [name, to] : after) {
    if (!before.contains(name) && name != kTotalField && !name.ends_with(kAnyOrder))
      changes.push_back({name, "", to});
  }
  std::erase_if(changes, [](const FieldChange& change) {
    return is_report(change.field, change.from) && is_report(change.field, change.to);
  });
  return changes;
}

std::vector<FieldChange> presentable(std::vector<FieldChange> changes) {
  const auto repeats = [](const FieldChange& change) { return change.field.ends_with(kAnyOrder); };
  if (!std::ranges::all_of(changes, repeats)) std::erase_if(changes, repeats);
  for (FieldChange& change : changes) {
    const std::string_view name = std::string_view(change.field).substr(change.field.rfind('/') + 1);
    const std::string values = change.from + " " + change.to;
    if (names_credential(name) || shows_credential(values) || has_secret_parameter(values))
      change.from = change.to = "(hidden)";
  }
  return changes;
}

Fullness fullness_of(const Fields& fields) {
  // What GraphQL and Sanity put beside the data is there when the data is not.
  static const Pattern kBeside("^/(errors|extensions|syncTags)/");
  // Search services answer with a list of results, one for each query, however few hits it had.
  static const Pattern kHits(R"(^/(results|responses)/\*/hits(/|$))");
  constexpr std::array<std::string_view, 5> kNothing{"", "null", "[]", "{}", R"("")"};
  const bool searches =
      std::ranges::any_of(fields, [](const auto& field) { return kHits.matches(field.first); });
  Fullness fullness = Fullness::empty;
  for (const auto& [name, value] : fields) {
    if (name == kStatusField || name == kTotalField || kBeside.matches(name) || is_report(name, value))
      continue;
    if (name.find(searches ? "/hits/*" : "/*") != std::string::npos) return Fullness::lists;
    if (std::ranges::find(kNothing, value) == kNothing.end()) fullness = Fullness::values;
  }
  return fullness;
}

bool names_credential(std::string_view name) {
  static const Pattern kName(
      "(?i)token|secret|passw|signature|credential|session|csrf|xsrf|jwt|hmac|bearer|authoriz|authentic|"
      "(api|access|auth|app|anon|client|private|public|search|subscription|license)[-_]?key|^x-(amz|goog)-|"
      "(^|[-_.])(auth|sig|sid|pwd|pass|otp|ticket|phpsessid)$|^key(-pair-id)?$");
  return kName.matches(name);
}

bool shows_credential(std::string_view text) {
  static const Pattern kText(
      R"(eyJ[\w-]{8,}\.[\w-]{8,}\.|(?i:(sessionid|token|api_?key)=|(token|secret|password|api_?key)\s*:\s*\\?"))");
  return kText.matches(text);
}

}  // namespace prerenderd
