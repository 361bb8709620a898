#!/usr/bin/env bash
# Checks format, lint and types of all tracked code.
set -euo pipefail
cd "$(dirname "$0")/.."

deploy/install-packages.sh build example test lint
tests/npm-install.sh tests/lint/package.json
tools=tests/lint/node_modules

git ls-files -z '*.cpp' '*.h' | xargs -0 clang-format-19 --dry-run --Werror
git ls-files -z '*.sh' .ci/run '*/postinst' '*/prerm' '*/postrm' | xargs -0 shellcheck --external-sources
git ls-files -z '*.js' '*.mjs' '*.cjs' | xargs -0 "$tools/.bin/eslint" --config tests/lint/eslint.config.mjs
for folder in $(git ls-files '*.js' '*.mjs' ':!tests' | xargs dirname | sort -u); do
  git ls-files -z ":(glob)$folder/*js" | xargs -0 "$tools/.bin/tsc" --noEmit --allowJs --checkJs --strict \
    --skipLibCheck --target es2022 --module nodenext --lib es2023,dom,dom.iterable --typeRoots "$tools/@types"
done
# Version 22 skips system headers, which makes it about three times as fast as 19.
cmake --preset lint >/dev/null
git ls-files -z '*.cpp' | xargs -0 -n 1 -P "$(nproc)" clang-tidy-22 -p build/lint --quiet
echo "Format, lint and types are clean."
