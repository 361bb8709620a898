#pragma once

#include <cstddef>
#include <optional>

#include "scheduler/base/time.h"

namespace prerenderd::sitemap {

// After a walk that read something: one interval for each 5 MiB, inflated, that the next walk is likely
// to download again; at least one interval, and for that reason at most a day. Nothing if routine walks are
// off.
std::optional<Duration> wait_after_walk(Duration interval, std::size_t bytes);

// After `failures` walks in a row that read nothing or were cut: doubles from 5 seconds up to the interval.
Duration wait_after_failure(Duration interval, int failures);

}  // namespace prerenderd::sitemap
