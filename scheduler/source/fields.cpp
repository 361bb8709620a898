#include "scheduler/source/fields.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "scheduler/base/ascii.h"
#include "scheduler/base/ids.h"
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

}  // namespace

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

std::vector<FieldChange> differences(const Fields& before, const Fields& after,
                                     const std::set<std::string>& masked) {
  std::vector<FieldChange> changes;
  for (const auto& [name, from] : before) {
    const auto to = after.find(name);
    if (to == after.end()) {
      changes.push_back({name, from, ""});
    } else if (to->second != from) {
      changes.push_back({name, from, to->second});
    }
  }
  for (const auto& [name, to] : after) {
    if (!before.contains(name)) changes.push_back({name, "", to});
  }
  std::erase_if(changes, [&](const FieldChange& change) {
    return is_maskable(change.field) && masked.contains(change.field);
  });
  return changes;
}

}  // namespace prerenderd
