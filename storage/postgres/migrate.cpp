#include "storage/postgres/migrate.h"

#include <fmt/format.h>

#include <array>

namespace prerenderd::storage {

std::span<const Migration> built_in_migrations() {
  static constexpr std::array kMigrations{
#include "embedded/migrations.inc"
  };
  return kMigrations;
}

void check_server(Connection& connection) {
  const Rows server = connection.query(
      "SELECT current_setting('server_version_num')::int / 10000, current_setting('server_encoding')");
  if (server[0].integer(0) < 15) {
    throw Unsuitable(fmt::format("PostgreSQL {} is too old: 15 or later is needed", server[0].view(0)));
  }
  if (server[0].view(1) != "UTF8") {
    throw Unsuitable(
        fmt::format("the database's encoding is {}: create it with ENCODING 'UTF8'", server[0].view(1)));
  }
}

int schema_version(Connection& connection, std::span<const Migration> migrations) {
  if (connection.query("SELECT to_regclass('migrations')")[0].null(0)) return 0;
  const int applied = connection.query("SELECT max(number) FROM migrations")[0].as<int>(0);
  if (applied > migrations.back().number) {
    throw Unsuitable(
        fmt::format("the database's schema is version {}, newer than this program's {}: upgrade prerenderd",
                    applied, migrations.back().number));
  }
  return applied;
}

bool may_create_tables(Connection& connection) {
  return connection.query("SELECT has_schema_privilege(current_schema(), 'CREATE')")[0].boolean(0);
}

void migrate(Connection& connection, std::span<const Migration> migrations) {
  check_server(connection);
  connection.transaction([&] {
    // A transaction's lock, unlike a session's, holds behind a pooler.
    connection.script(R"(
      SET LOCAL statement_timeout = '1h';
      SET LOCAL lock_timeout = '1h';
      SELECT pg_advisory_xact_lock(hashtext('prerenderd migrations'));
      CREATE TABLE IF NOT EXISTS migrations (
        number integer PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now()))");
    const int applied = schema_version(connection, migrations);
    for (const Migration& migration : migrations) {
      if (migration.number <= applied) continue;
      connection.script(migration.sql);
      connection.query("INSERT INTO migrations (number) VALUES ($1)", {migration.number});
    }
  });
}

}  // namespace prerenderd::storage
