#!/usr/bin/env bash
# Installs what is missing, and builds build/release/prerenderd_*.deb.
set -euo pipefail
cd "$(dirname "$0")/.."

deploy/install-packages.sh build package
[[ -f build/release/build.ninja ]] || cmake --preset release
cmake --build --preset release --parallel "$(nproc)"
cd build/release
cpack
