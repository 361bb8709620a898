#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace prerenderd {

// What a source answered: names and short values.
using Fields = std::map<std::string, std::string>;

inline constexpr std::size_t kMaxFields = 128;
inline constexpr std::size_t kMaxFieldNameBytes = 120;
inline constexpr std::size_t kMaxFieldValueBytes = 80;
inline constexpr std::string_view kOverflowField = "(others)";
// All of an answer that has no structure, but for its times and ids.
inline constexpr std::string_view kBodyField = "body";
// Holds an answer that is a value by its status alone, such as 410.
inline constexpr std::string_view kStatusField = "status";

// Short, printable UTF-8 stays as it is. Anything else becomes a prefix and a hash of the whole.
std::string shortened(std::string_view bytes, std::size_t limit);
// Adds to a field that gathers many values in order, in bounded memory.
void append_value(std::string& values, std::string_view value);

// Brings any bytes within the limits above, as valid UTF-8. What is cut is kept as a hash, so inputs
// that differ still differ. extract() and learned_fields() have done this already.
Fields bounded(const Fields& fields);

std::int64_t fingerprint(const Fields& fields);
// A JSON object. Damaged text decodes to no fields.
std::string encode(const Fields& fields);
Fields decode_fields(std::string_view text);

// `from` or `to` is empty where the field is absent.
struct FieldChange {
  std::string field;
  std::string from;
  std::string to;

  bool operator==(const FieldChange&) const = default;
};

// False for the fields in which real changes would hide behind the noise.
inline bool is_maskable(std::string_view field) {
  return field != kOverflowField && field != kBodyField;
}

std::vector<FieldChange> differences(const Fields& before, const Fields& after,
                                     const std::set<std::string>& masked = {});

}  // namespace prerenderd
