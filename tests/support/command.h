#pragma once

#include "support/catch.h"
#include "support/program.h"
#include "support/text.h"

namespace prerenderd::test {

struct Ran {
  int status;
  std::string text;  // both streams
  bool says(const std::string& part) const {
    UNSCOPED_INFO(text);
    return mentions(text, part);
  }
};

// One command of the real binary.
inline Ran run(std::vector<std::string> arguments, std::map<std::string, std::string> environment = {}) {
  arguments.insert(arguments.begin(), PRERENDERD_BINARY);
  const Program program(std::move(arguments), std::move(environment));
  const int status = program.wait();
  return {status, program.out() + program.err()};
}

}  // namespace prerenderd::test
