#pragma once

#include <array>
#include <optional>
#include <set>

#include "support/program.h"

namespace prerenderd::test {

// A real S3-compatible server on loopback, which refuses what is not signed with its keys: SeaweedFS.
class S3Server {
 public:
  // No distribution packages it, so tests that need it are skipped where it is missing.
  static bool installed();

  S3Server();
  ~S3Server();

  // The body of a [snapshots] table with all but `store`.
  std::string settings() const;
  // Frozen, it takes connections and answers nothing.
  void freeze() const;
  void thaw() const;

  // These go behind the daemon's back. `folder` is "BUCKET/PREFIX".
  std::set<std::string> objects(const std::string& folder) const;
  void erase(const std::string& folder, const std::string& object) const;

 private:
  std::string filer_url(const std::string& folder) const;

  Scratch scratch_;
  std::array<int, 8> ports_{};
  std::optional<Program> program_;
};

}  // namespace prerenderd::test
