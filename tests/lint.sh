#!/usr/bin/env bash
# Checks format, lint and types of all tracked code. Run tests/run.sh first: clang-tidy uses its build.
set -euo pipefail
cd "$(dirname "$0")/.."

deploy/install-packages.sh lint
tests/npm-install.sh tests/lint/package.json
tools=tests/lint/node_modules

git ls-files -z '*.cpp' '*.h' | xargs -0 clang-format-19 --dry-run --Werror
git ls-files -z '*.sh' .ci/run '*/postinst' '*/prerm' '*/postrm' | xargs -0 shellcheck --external-sources
git ls-files -z '*.js' '*.mjs' '*.cjs' | xargs -0 "$tools/.bin/eslint" --config tests/lint/eslint.config.mjs
for folder in $(git ls-files '*.js' '*.mjs' ':!tests' | xargs dirname | sort -u); do
  git ls-files -z ":(glob)$folder/*js" | xargs -0 "$tools/.bin/tsc" --noEmit --allowJs --checkJs --strict \
    --skipLibCheck --target es2022 --module nodenext --lib es2023,dom,dom.iterable --typeRoots "$tools/@types"
done
git ls-files -z '*.cpp' | xargs -0 -n 4 -P "$(nproc)" clang-tidy-19 -p build/dev --quiet 2> >(grep -v 'warnings\? generated' >&2)
echo "Format, lint and types are clean."
