#pragma once

#include <map>
#include <memory>
#include <set>

#include "scheduler/source/reach.h"
#include "scheduler/source/rule.h"
#include "scheduler/source/source.h"

namespace prerenderd {

// What a rendered page was made from. Each request that it made is a source, does not matter, failed, or
// leaves a gap. Where only another render or a GET can tell which, that is a question.

struct Input {
  SourceIdentity source;
  std::optional<Reading> reading;  // nothing if the render did not show what the source answered
};

struct FailedRequest {
  ShapeId shape{};
  std::optional<SourceIdentity> source;  // if it could be probed
  std::string what;
};

// Why a snapshot is not verified.
struct Gap {
  std::string why;                // a sentence, with what would mend it
  std::optional<ShapeId> failed;  // of a request that failed
  std::optional<WallTime> since;  // set if another render may soon close it

  bool operator==(const Gap&) const = default;
};

struct Question {
  // Of the shape and the names in the answer: that a page needs no empty list says nothing about a full one.
  std::int64_t key = 0;
  ShapeId shape{};
  std::optional<Input> as_get;  // to try if the page needs it, with the answer to match
};

enum class Need { needless, needed, needed_as_get };

// What trials have found, by a question's key. A shape, as a key, is needless if all its questions were.
struct Findings {
  std::map<std::int64_t, Need> answers;
  std::set<std::string> mutations;  // hashes and names that were seen with the text of a mutation
};

struct InputRules {
  std::span<const Rule> rules;
  std::span<const Pattern> reads;
  Reaches reaches;
  bool learn = true;
  std::shared_ptr<const Findings> findings = std::make_shared<Findings>();
};

struct Inputs {
  std::vector<Input> sources;
  std::vector<FailedRequest> failed;
  std::vector<Gap> gaps;
  std::vector<Question> questions;     // those with no finding yet
  std::vector<std::string> mutations;  // to add to the findings
  std::vector<SourceId> gone;          // sources that answered that their record does not exist
  bool own_record_gone = false;        // one of them names the page
};

Inputs inputs_of(const std::string& url, const Render& render, const InputRules& rules, WallTime now);

// The shape of a request that a page is about to send.
std::optional<ShapeId> shape_of(const SeenRequest& request, std::span<const Pattern> reads, WallTime now);

ShapeId shape_id(const SourceIdentity& source);

// Where a data request's redirect leads, if a probe follows it: only within its origin, as credentials go
// along.
std::optional<std::string> followed_redirect(const std::string& url, const Answer& answer);
inline constexpr int kMaxFollowedRedirects = 3;

}  // namespace prerenderd
