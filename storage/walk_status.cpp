#include "storage/walk_status.h"

#include <nlohmann/json.hpp>

namespace prerenderd::storage {

void request_walk(Connection&) {
  throw Error("not built yet");
}

nlohmann::json walk_status(Connection&) {
  return nullptr;
}

}  // namespace prerenderd::storage
