#!/usr/bin/env bash
# Installs the pinned packages of each given package.json, unless they are there already.
set -euo pipefail

for manifest in "$@"; do
  folder="$(dirname "$manifest")"
  if [[ ! "$folder/node_modules/.package-lock.json" -nt "$folder/package-lock.json" ]]; then
    echo "Installing the npm packages of $folder"
    (cd "$folder" && npm ci --ignore-scripts --no-audit --no-fund --loglevel=error)
  fi
done
