#pragma once

namespace prerenderd::storage {

// Whether the database has refused this process a write for want of space within the last minute. Small
// writes, such as a heartbeat's, go on working for a while, so their success says nothing.
bool disk_is_full();

}  // namespace prerenderd::storage
