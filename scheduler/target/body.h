#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "scheduler/base/ids.h"

namespace prerenderd {

// A snapshot's body is in its row, or is an object in an S3-compatible store.

struct ObjectStore {
  std::string location;  // "BUCKET" or "BUCKET/PREFIX", which is all that tells two stores apart
  std::string endpoint;
  std::string region;

  std::int64_t id() const { return stable_hash(location); }
  bool operator==(const ObjectStore&) const = default;
};

struct Object {
  ObjectStore store;
  std::string digest;  // the SHA-256 of its content in hex, which is also its name
};

struct Body {
  std::string gzip;  // empty if the HTML is, or while the object has yet to be read
  std::optional<Object> object;
};

}  // namespace prerenderd
