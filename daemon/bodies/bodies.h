#pragma once

#include <map>
#include <span>

#include "http/client.h"
#include "scheduler/base/time.h"
#include "scheduler/target/body.h"

namespace prerenderd {

struct Node;

// Reads and writes the bodies that are objects in a store.
//
//   entered as loose --> written --> a snapshot refers to it --> loose again --> condemned --> deleted
//         |                 |                                        ^
//         +-----------------+--- a crash, or the result is held -----+
//
// An object is named by its content, so writing one twice does no harm. It is entered in the database before
// it is written, and written before any transaction refers to it, so a crash leaves at most a loose object.
// The keeper condemns one that has been loose for snapshots.keep_unused, which is far longer than a result
// can wait. A body whose object is condemned just then stays in its row, as does any other that has no
// object, and the keeper moves it later.
class Bodies {
 public:
  explicit Bodies(Node& node) : node_(node) {}

  enum class Outcome { done, lost, failed };

  // What to do when a store fails that the settings no longer name. It may be gone for good.
  enum class FormerStore { give_up, wait_for };

  // Fills in the bytes of a body that is an object. If the object is lost, its pages are rendered again.
  Task<Outcome> read(Body& body, FormerStore former = FormerStore::give_up);
  // Leaves the bytes of those that are lost empty. False if the store failed.
  Task<bool> read_all(std::span<Body* const> bodies, FormerStore former = FormerStore::give_up);

  // Gives each body its object, unless that is condemned. False if the store failed until the deadline.
  // Throws what the database does.
  Task<bool> write_all(ObjectStore store, std::span<Body* const> bodies, Instant deadline);

  // Gives those that are gone now.
  Task<std::vector<Object>> delete_all(std::span<const Object> objects);

 private:
  struct Health {
    bool failing = false;
    int in_flight = 0;
    Instant warn_again_at{};
  };

  Task<Outcome> call(std::string_view method, const Object& object, std::string* content);
  Task<Outcome> write(Body& body, Object object, Instant deadline);
  // Runs `work` for each index below `count`, a few at a time, until one fails. The rest count as failed.
  Task<std::vector<Outcome>> for_each(std::size_t count, std::function<Task<Outcome>(std::size_t)> work);

  Node& node_;
  // By location, and apart for reads, which a store that is full still answers.
  std::map<std::pair<std::string, bool>, Health> stores_;
};

}  // namespace prerenderd
