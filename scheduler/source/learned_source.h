#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "scheduler/base/ids.h"
#include "scheduler/base/time.h"
#include "scheduler/render/capture.h"
#include "scheduler/source/exchange.h"
#include "scheduler/source/fields.h"

namespace prerenderd {

// The fields of a document that hold its script and style URLs, which a deploy changes.
inline constexpr std::string_view kScriptsField = "scripts";
inline constexpr std::string_view kStylesField = "styles";

// A request that a render made and a probe can repeat.
struct LearnedSource {
  SourceRequest request;  // holds no credentials
  SourceId id{};          // ignores cache-busting parameters
  std::string shape;      // shared by sources that differ only in ids; noise is learned per shape
  bool document = false;
  bool shell = false;         // a document with scripts and next to no text
  bool credentialed = false;  // something was dropped, so a replay must show that the answer is the same
  Fields fields;              // of the very bytes that the render saw
};

// Nothing unless the request is safe to repeat (a GET, or a GraphQL query) and its answer is text.
std::optional<LearnedSource> learn(const SeenRequest& seen, WallTime now);

// The id that learn() would give the request, had it been answered.
std::optional<SourceId> learned_id(const SeenRequest& seen, WallTime now);

// True if the page got no data from the request. Where this is false and learn() gives nothing, the
// page has an input that cannot be probed.
bool is_beacon(const SeenRequest& seen);

// What an HTML document says, without the tokens that differ for every request.
Fields document_fields(std::string_view html);

// Reads a render's bytes and later probes alike. Nothing for a failed probe.
std::optional<Fields> learned_fields(const Answer& answer);

// Pages of one origin whose shells agree in all unmasked fields share kShellSample ids.
inline constexpr int kShellSample = 4;
SourceId shell_id(const LearnedSource& shell, const std::set<std::string>& masked, TargetId target);

}  // namespace prerenderd
