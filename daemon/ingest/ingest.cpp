#include "daemon/ingest/ingest.h"

namespace prerenderd {

std::unique_ptr<Role> make_ingest(Node&) {
  throw std::runtime_error("not built yet");
}

}  // namespace prerenderd
