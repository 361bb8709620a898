#pragma once

#include <span>
#include <string_view>

#include "storage/postgres/connection.h"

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

// Throws Unsuitable for a server before 15, or a database that is not UTF-8.
void check_server(Connection& connection);
// The last migration applied, or 0. Throws Unsuitable if that is not among `migrations`.
int schema_version(Connection& connection, std::span<const Migration> migrations = built_in_migrations());
bool may_create_tables(Connection& connection);

// Checks server and schema, and applies what is missing, in one transaction under a lock.
void migrate(Connection& connection, std::span<const Migration> migrations = built_in_migrations());

}  // namespace prerenderd::storage
