#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "scheduler/sitemap/lastmod.h"

namespace prerenderd::sitemap {

struct Location {
  std::string_view url;  // entity-decoded and resolved, not normalised; lives as long as the call
  Lastmod lastmod = kNoLastmod;
  bool child = false;  // another sitemap, not a page
};
using LocationSink = std::function<void(const Location&)>;

// Of a document or of a walk. Incomplete: what was read is right, but there may be more.
enum class Outcome { complete, incomplete, failed };
std::string_view name_of(Outcome outcome);

struct Reading {
  Outcome outcome = Outcome::complete;
  std::string message;    // the first cause and its line, unless complete
  std::size_t bytes = 0;  // after inflating
};

struct Body {
  std::string_view bytes;
  std::string url;        // what relative locations resolve against, if known
  std::string cut_short;  // why the transfer ended early, if it did
};

// Reads a URL set, an index, a feed or a text list, plain or gzip, a piece at a time.
class Reader {
 public:
  // The body's bytes must outlive the reader.
  Reader(Body body, LocationSink sink);
  ~Reader();

  // Hands the locations of the next piece to the sink. False once there is no more.
  bool step();
  // After the last step.
  Reading reading() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

Reading read_whole(Body body, LocationSink sink);

}  // namespace prerenderd::sitemap
