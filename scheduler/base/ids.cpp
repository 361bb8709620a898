#include "scheduler/base/ids.h"

#include <xxhash.h>

namespace prerenderd {

std::int64_t stable_hash(std::string_view bytes) {
  return static_cast<std::int64_t>(XXH3_64bits(bytes.data(), bytes.size()));
}

}  // namespace prerenderd
