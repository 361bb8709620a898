#pragma once

#include <cstddef>
#include <list>
#include <set>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "scheduler/render/capture.h"

namespace prerenderd {

// False for an answer that is a stream, or that says it is larger than a source may be.
bool is_recordable(const Headers& response);

// Adds to Render::seen, once for each distinct request, or to Render::unwatched if it is past a limit.
void record_seen(Render& render, SeenRequest request);

// The data requests and scripts of one load of a page. The browser tells of a request twice, in either
// order: the page announces it, and the network sends each of its hops. One that CORS stops beforehand is
// only announced, and one that CORS stops afterwards has an answer that the page never got. So nothing is
// sorted into Render::seen and Render::failed before the end. `id` is the browser's name for the request.
class Recording {
 public:
  Recording() = default;
  Recording(Recording&&) = default;
  Recording& operator=(Recording&&) = default;

  void announce(const std::string& id, SeenRequest request);
  // False if its answer need not be read, since the same request has one, or a limit is reached.
  bool send(const std::string& id, SeenRequest request);
  void answer(const std::string& id, int status, Headers headers);
  void complete(const std::string& id, std::string body);
  // The page got a network error, whatever the server answered.
  void fail(const std::string& id);
  // It is no input of the page.
  void ignore(const std::string& id);
  // An input that cannot be recorded, as a phrase for Render::unwatched.
  void miss(std::string phrase);

  void add_to(Render& render) const;

 private:
  struct Exchange {
    std::string id;
    SeenRequest request;
    bool sent = false;
    bool whole = false;
  };
  // What the configured origins may use, or all the others together.
  struct Budget {
    std::size_t requests = 0;
    std::size_t bytes = 0;
  };

  Exchange* latest(const std::string& id);
  bool append(const std::string& id, SeenRequest request, bool sent);
  Budget& budget_of(const SeenRequest& request) { return request.other_origin ? others_ : own_; }

  std::list<Exchange> exchanges_;
  std::unordered_map<std::string, Exchange*> latest_;
  std::unordered_set<std::size_t> answered_;
  std::unordered_set<std::string> ignored_;
  std::set<std::string> missed_;
  Budget own_;
  Budget others_;
};

}  // namespace prerenderd
