#pragma once

#include <optional>

#include "scheduler/source/replay.h"
#include "scheduler/source/source.h"

namespace prerenderd {

// How a request that a page made becomes a source, and how its answers are read.

// The fields of a document that hold its script and style URLs, which a deploy changes.
inline constexpr std::string_view kScriptsField = "scripts";
inline constexpr std::string_view kStylesField = "styles";

// The id ignores credentials and cache-busting parameters. The shape is shared by sources that differ only in
// the record that they ask for.
SourceIdentity identity_of(const Replay& replay, bool document, WallTime now);

// The same for a page's own document. If it is a shell, pages that have the same share the id.
SourceIdentity document_identity(const Replay& replay, const Reading& reading, std::string_view html,
                                 SourceKind shared_as, WallTime now);

// Whether documents that differ in this field are different shells. In the others, such as inline scripts,
// servers put timings and tokens.
bool tells_shells_apart(std::string_view field);

// Nothing for a failure: an error status, a firewall's answer, damaged JSON, or GraphQL errors with no data.
// `list_sums` gets those of each list that is too long to be kept whole.
std::optional<Fields> learned_fields(const Answer& answer, Fields* list_sums = nullptr);

// Reads a render's bytes and later probes alike.
std::optional<Reading> read_learned(SourceKind kind, const Answer& answer, const Headers& headers);

Reading with_validators(Reading reading, const Headers& response_headers);

// Whether a GraphQL server asks for the text of a query that it was given by its hash.
bool asks_for_query_text(const Answer& answer);

// Such an address is never probed before a page is seen to need it, since each probe might count as a visit.
bool names_a_collector(std::string_view url);

// True if the request only reports to the server, so that the page gets no data from it. `reads` says that it
// is known not to write.
bool is_beacon(const SeenRequest& seen, bool reads = false);

}  // namespace prerenderd
