#pragma once

#include <array>
#include <optional>

#include "scheduler/source/fields.h"

namespace prerenderd {

// Tells people which item of a list changed, although only the start of the list is kept.
//
// Take each item as a number v, at a place p. If one item alone goes from v to w, the sums of v, of p·v and
// of v·v move by d = w - v, by p·d and by (w + v)·d. Two divisions modulo a prime then give p, v and w. A
// fourth sum, of hashes, tells whether it was one item alone. Nothing is decided by this: it only words a
// change.
class ListSums {
 public:
  // `place` is what each * of the field's name stands for, each followed by a colon.
  void add(std::string_view place, std::string_view value);

  std::string text() const;

  // The one item that differs between two texts of sums, if it is one.
  static std::optional<FieldChange> locate(std::string field, const std::string& before,
                                           const std::string& after);

 private:
  std::array<std::uint64_t, 4> sums_{};
};

}  // namespace prerenderd
