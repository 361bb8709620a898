#pragma once

#include <map>
#include <string>
#include <vector>

#include "scheduler/base/pattern.h"
#include "scheduler/render/capture.h"

namespace prerenderd {

// One `[[probe.rules]]` table.
struct Rule {
  enum class Source { json, jsonld, text };

  std::string name;
  Pattern path;                      // matched against a target's path
  std::vector<std::string> origins;  // of its site, if there are several
  Source source = Source::json;
  std::string url;  // json only; $1 to $9 stand for the groups of `path`, as they do in `body`
  std::string method = "GET";
  std::string body;
  Headers headers;
  std::map<std::string, std::string> fields;  // name to JSON Pointer, with * for every item
  std::string xpath;                          // text only
  std::map<int, std::string> statuses;        // answers that count as a value, such as 410 = "sold out"
};

}  // namespace prerenderd
