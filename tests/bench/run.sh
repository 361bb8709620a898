#!/usr/bin/env bash
# Builds and runs the benchmarks, all or the named ones: tests/bench/run.sh [NAME...]
set -euo pipefail
cd "$(dirname "$0")/../.."
export PATH="$PATH:/usr/sbin"

names=("$@")
((${#names[@]} > 0)) || mapfile -t names < <(basename -s .cpp tests/bench/*.cpp)

deploy/install-packages.sh run build example test bench
tests/npm-install.sh tests/bench/*/package.json
[[ -f build/release/build.ninja ]] || cmake --preset release
cmake --build --preset release --parallel "$(nproc)" --target "${names[@]/#/bench_}"
for name in "${names[@]}"; do
  echo "== $name"
  "build/release/bench_$name"
done
