#pragma once

#include <nlohmann/json_fwd.hpp>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "scheduler/source/list_sums.h"

namespace prerenderd {

inline constexpr int kMaxJsonDepth = 128;

// Nothing unless it is JSON within kMaxJsonDepth, so what it returns is safe to recurse into.
std::optional<nlohmann::json> parse_json(std::string_view text);

bool is_pointer(std::string_view pointer);
// Adds what a valid JSON Pointer names. A * stands for every item or member.
void select(const nlohmann::json& value, std::string_view pointer, std::vector<const nlohmann::json*>& found);

// Adds one field per pointer to a leaf, after `prefix`. Array items, and members named by an id, share
// a field under *, in which their order counts.
// `lists` gets the sums of each such field.
void flatten(const nlohmann::json& value, const std::string& prefix, Fields& fields,
             std::map<std::string, ListSums>* lists = nullptr);

// Adds a field that ends in kAnyOrder for each field of a list, and one for the items of each list, which
// tells when two of them swap a value.
void flatten_in_any_order(const nlohmann::json& value, const std::string& prefix, Fields& fields);

}  // namespace prerenderd
