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

// The total of a list, from a header.
inline constexpr std::string_view kTotalField = "(total)";
// Ends the name of a field that holds the values of another, whatever their order. Masking the order of a
// shuffled list then hides nothing of its content.
inline constexpr std::string_view kAnyOrder = " (any order)";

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
  return !field.starts_with(kOverflowField) && field != kBodyField;
}

// Services report on a request itself, such as the time it took. Such values repeat too often to be found as
// noise, so they are known by name, and are never a difference.
bool reports_on_request(std::string_view field);
Fields without_request_reports(Fields fields);
std::vector<FieldChange> differences(const Fields& before, const Fields& after);

// For people: without values that may be credentials, and without fields that only repeat another.
std::vector<FieldChange> presentable(std::vector<FieldChange> changes);

// How much an answer holds. The numbers are stored.
enum class Fullness { empty = 0, values = 1, lists = 2 };
Fullness fullness_of(const Fields& fields);

// Whether a header, parameter or member of this name is likely to hold a credential.
bool names_credential(std::string_view name);

// Whether text holds what is plainly one, such as a JSON Web Token.
bool shows_credential(std::string_view text);

}  // namespace prerenderd
