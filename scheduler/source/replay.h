#pragma once

#include <optional>
#include <span>

#include "scheduler/base/pattern.h"
#include "scheduler/source/answer.h"

namespace prerenderd {

// A request of a page, taken apart into what it asks and its credentials, and whether it may be sent again.
struct Replay {
  enum class Safety {
    reads,
    // A POST that may write, but whose server lets no GET write. `request` is that GET.
    reads_as_get,
    unknown,
  };

  Safety safety = Safety::unknown;
  SourceRequest request;
  std::optional<Credentials> credentials;
  std::vector<std::string> parameters;  // those of request.url, each as "name=value"
  std::string operation;                // of GraphQL, or a PostgREST function
  std::vector<std::string> aliases;     // the hash and name by which a GraphQL call can be made with no text
  bool mutation = false;
};

inline constexpr std::size_t kMaxReplayUrlBytes = 8UL << 10;
inline constexpr std::size_t kMaxReplayBodyBytes = 64UL << 10;

// Whether a header is the browser's own, says who asks, or is part of what is asked.
enum class HeaderRole { browser, credential, question };
HeaderRole role_of_header(std::string_view name, std::string_view value);

// `reads` is probe.reads. Nothing if the request has no web address.
std::optional<Replay> replay_of(const SeenRequest& seen, std::span<const Pattern> reads = {});

// If a GraphQL document holds queries and fragments alone: the name of its first query or, where
// that has none, of the first field it selects.
std::optional<std::string> graphql_query_name(std::string_view document);

}  // namespace prerenderd
