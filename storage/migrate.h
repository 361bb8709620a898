#pragma once

#include <span>
#include <string_view>

#include "storage/connection.h"

namespace prerenderd::storage {

struct Migration {
  int number;
  std::string_view sql;
};

// A server that waiting will not mend.
struct Unsuitable : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The files of migrations/, in order.
std::span<const Migration> built_in_migrations();

// Applies what is missing, in one transaction under a lock. Throws Unsuitable for a newer schema,
// a server before 15, or a database that is not UTF-8.
void migrate(Connection& connection, std::span<const Migration> migrations = built_in_migrations());

}  // namespace prerenderd::storage
