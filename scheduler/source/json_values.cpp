#include "scheduler/source/json_values.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "scheduler/base/ascii.h"
#include "scheduler/base/ids.h"

namespace prerenderd {
namespace {

using nlohmann::json;

bool within_depth(const json& value, int left) {
  if (!value.is_structured()) return true;
  return left > 0 && std::all_of(value.begin(), value.end(),
                                 [&](const json& child) { return within_depth(child, left - 1); });
}

bool is_id(std::string_view key) {
  const auto digits = static_cast<std::size_t>(std::ranges::count_if(key, ascii::is_digit));
  return digits >= 4 || (digits > 0 && digits == key.size());
}

// Long keys above many leaves would otherwise cost their product.
std::string extended(const std::string& path, std::string_view step) {
  std::string longer = path + std::string(step);
  return longer.size() > kMaxFieldNameBytes ? shortened(longer, kMaxFieldNameBytes) : longer;
}

// `place` is what each * in `path` stands for.
void flatten_at(const json& value, const std::string& path, const std::string& place, Fields& fields,
                std::map<std::string, ListSums>* lists) {
  if (!value.is_structured() || value.empty()) {
    const std::string text = value.dump();
    append_value(fields[path.empty() ? std::string(kBodyField) : path], place + text);
    if (lists != nullptr && !place.empty()) (*lists)[path].add(place, text);
    return;
  }
  for (const auto& item : value.items()) {
    if (value.is_array() || is_id(item.key())) {
      flatten_at(item.value(), extended(path, "/*"), extended(place, item.key() + ":"), fields, lists);
    } else {
      flatten_at(item.value(), extended(path, (json::json_pointer() / item.key()).to_string()), place, fields,
                 lists);
    }
  }
}

// Gives a hash of `value` in which the order of lists does not count, and adds it to the sum for its path.
std::uint64_t sum_at(const json& value, const std::string& path, std::map<std::string, std::uint64_t>& sums) {
  const bool leaf = !value.is_structured() || value.empty();
  std::uint64_t hash = leaf ? stable_hash(value.dump()) : 0;
  if (!leaf) {
    for (const auto& item : value.items()) {
      const bool listed = value.is_array() || is_id(item.key());
      const std::string step = listed ? "/*" : (json::json_pointer() / item.key()).to_string();
      const std::string below = extended(path, step);
      if (reports_on_request(below)) continue;
      const std::uint64_t part = sum_at(item.value(), below, sums);
      hash += stable_hash(fmt::format("{} {}", value.is_array() ? "" : item.key(), part));
    }
  }
  if (path.ends_with("/*") || (leaf && path.find("/*") != std::string::npos)) sums[path] += hash;
  return hash;
}

}  // namespace

std::optional<json> parse_json(std::string_view text) {
  // The library parses and destroys without recursion, but copies and prints with it.
  json value = json::parse(text, nullptr, false);
  if (value.is_discarded() || !within_depth(value, kMaxJsonDepth)) return std::nullopt;
  return {std::move(value)};
}

bool is_pointer(std::string_view pointer) {
  try {
    return json::json_pointer(std::string(pointer)).to_string() == pointer;
  } catch (const json::exception&) {
    return false;
  }
}

void select(const json& value, std::string_view pointer, std::vector<const json*>& found) {
  if (pointer.empty()) {
    found.push_back(&value);
    return;
  }
  if (!value.is_structured()) return;
  const std::string step(pointer.substr(0, pointer.find('/', 1)));
  const std::string key = json::json_pointer(step).back();
  for (const auto& item : value.items()) {
    if (key == "*" || key == item.key()) select(item.value(), pointer.substr(step.size()), found);
  }
}

void flatten(const json& value, const std::string& prefix, Fields& fields,
             std::map<std::string, ListSums>* lists) {
  flatten_at(value, prefix, "", fields, lists);
}

void flatten_in_any_order(const json& value, const std::string& prefix, Fields& fields) {
  std::map<std::string, std::uint64_t> sums;
  sum_at(value, prefix, sums);
  for (const auto& [path, sum] : sums)
    fields[shortened(path, kMaxFieldNameBytes - kAnyOrder.size()).append(kAnyOrder)] +=
        fmt::format("#{:016x}", sum);
}

}  // namespace prerenderd
