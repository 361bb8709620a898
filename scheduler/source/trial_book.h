#pragma once

#include "scheduler/source/inputs.h"

namespace prerenderd {

// What trials have found, and for how long that holds. The findings that it hands out never change, so other
// threads may read them.
class TrialBook {
 public:
  std::shared_ptr<const Findings> findings(WallTime now);

  // Whether the question has its finding. One of a shape that was tried often enough gets that of the others.
  bool settles(const Question& question);

  void note(const Question& question, Need finding, WallTime now);
  void note_mutations(std::span<const std::string> aliases);

  // New code may show what the old did without, so each question is put again.
  void note_deploy();

 private:
  struct Shape {
    int tried = 0;
    Need most = Need::needless;
    std::vector<std::int64_t> keys;
    WallTime good_until = WallTime::max();
  };

  void publish(const Question& question, Need finding);
  void forget_those_good_until(WallTime limit);

  std::shared_ptr<const Findings> findings_ = std::make_shared<Findings>();
  std::map<ShapeId, Shape> shapes_;
  WallTime next_expiry_ = WallTime::max();
};

}  // namespace prerenderd
