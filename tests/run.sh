#!/usr/bin/env bash
# Installs what is missing, builds with sanitizers, and runs the tests.
#   tests/run.sh                     every suite
#   tests/run.sh SUITE [FILTER...]   one of unit, storage, scenario, interop; FILTER is Catch2's, such as '[sweep]'
set -euo pipefail
cd "$(dirname "$0")/.."
export PATH="$PATH:/usr/sbin"

suites=(scenario interop storage unit)
if (($# > 0)); then
  suites=("$1")
  shift
fi

deploy/install-packages.sh run build example test
if [[ " ${suites[*]} " == *" interop "* ]]; then
  tests/npm-install.sh tests/interop/*/package.json
fi
[[ -f build/dev/build.ninja ]] || cmake --preset dev
cmake --build --preset dev --parallel "$(nproc)" --target "${suites[@]/%/_tests}"

scenarios=(-name '*_test.cpp')
if ! command -v weed >/dev/null; then
  echo "Skipping the tests of the object store: SeaweedFS (weed) is not on PATH."
  scenarios+=(! -name store_test.cpp)
  (($# > 0)) || set -- '~[s3]~[.]'
fi

if ((${#suites[@]} == 1)); then
  exec "build/dev/${suites[0]}_tests" "$@"
fi

# Scenarios mostly wait, so their files run side by side with the other suites.
logs="$(mktemp -d)"
trap 'rm -rf "$logs"' EXIT
run_part() {
  local log="$logs/$1-${2//[^a-z_]/}"
  if "build/dev/$1_tests" --filenames-as-tags "$2" >"$log" 2>&1 && grep -q 'All tests passed' "$log"; then
    echo "$1 $2: $(grep 'All tests passed' "$log")"
  else
    echo "$1 $2: FAILED"
    cat "$log"
    return 1
  fi
}
export -f run_part
export logs

{
  find tests/scenario "${scenarios[@]}" -printf '%f\n' | sort -u | sed 's/\(.*\)\.cpp/scenario [#\1]/'
  printf '%s ~[.]\n' interop storage unit
} | xargs -L 1 -P "$(nproc)" bash -c 'run_part "$@"' _

passed="$(cat "$logs"/* | sed -n 's/^All tests passed (.* in \([0-9]*\) test case.*/\1/p' | awk '{ sum += $1 } END { print sum }')"
echo "$passed passed, 0 failed"
