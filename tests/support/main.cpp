#define CATCH_CONFIG_RUNNER
#include <csignal>
#include <cstdio>

#include "support/catch.h"

int main(int argc, char** argv) try {
  std::signal(SIGPIPE, SIG_IGN);
  return Catch::Session().run(argc, argv);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
