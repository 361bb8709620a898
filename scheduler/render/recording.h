#pragma once

#include <map>
#include <optional>
#include <string_view>

#include "scheduler/render/capture.h"

namespace prerenderd {

// False for an answer that is a stream, or that says it is larger than a source may be.
bool is_recordable(const Headers& response);

// Adds to Render::seen, once for each distinct request, or to Render::unwatched if it is past a limit.
void record_seen(Render& render, SeenRequest request);

// Adds to Render::other_data_origins if the answer is of a kind that pages are made from.
void record_other_origin(Render& render, std::string_view origin, int status, std::string_view media_type);

// The requests of one visit that never got an answer about the page.
class Unanswered {
 public:
  // True if this one failed.
  bool note(const SeenRequest& request);
  void add_to(Render& render) const;

 private:
  std::map<std::size_t, std::optional<SeenRequest>> requests_;  // nothing once it was answered
};

}  // namespace prerenderd
