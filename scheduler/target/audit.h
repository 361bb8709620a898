#pragma once

#include <span>

#include "scheduler/url/site.h"

// What is wrong with a page for search engines, as far as its snapshot shows.
namespace prerenderd {

// The numbers are stored, as bits.
enum class Flaw {
  missing_title = 0,
  duplicate_title = 1,  // this and broken_link take other pages to tell
  shell_title = 2,
  missing_description = 3,
  missing_h1 = 4,
  missing_canonical = 5,
  canonical_elsewhere = 6,
  noindex = 7,  // these three are findings only on a listed page
  redirect = 8,
  gone = 9,
  thin_content = 10,
  invalid_json_ld = 11,
  too_large = 12,
  broken_link = 13,
};

constexpr int bit(Flaw flaw) {
  return 1 << static_cast<int>(flaw);
}

struct FindingKind {
  Flaw flaw;
  std::string_view name;
  bool error;  // or else a warning
  std::string_view advice;
};
// Errors come first.
std::span<const FindingKind> finding_kinds();
// Null if there is none.
const FindingKind* finding_named(std::string_view name);

struct AuditedPage {
  std::string_view url;
  int status = 200;
  std::string_view headers;  // as a snapshot stores them
  std::string_view html;
  bool shell_title = false;
};

struct Audit {
  int flaws = 0;
  std::string title;
  bool indexable = false;  // so its title should be its own
  std::vector<TargetId> links;
};

Audit audit(const Site& site, const AuditedPage& page);

// Whether `document` is an app's shell, and the render left its title as it was.
bool keeps_shell_title(std::string_view document, std::string_view rendered);

}  // namespace prerenderd
