#!/usr/bin/env bash
# In a fresh root: follows the README as a user who has git and sudo, and builds the packages.
set -euo pipefail
# shellcheck source=tests/fresh_root/await.sh
source "$(dirname "$0")/await.sh"

if ((EUID == 0)); then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends git sudo >/dev/null
  useradd --create-home newcomer
  echo 'newcomer ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/newcomer
  chown -R newcomer /srv/prerenderd.git
  exec runuser --user newcomer -- "$0"
fi

cd
git clone --quiet file:///srv/prerenderd.git
cd prerenderd

SECONDS=0
deploy/quickstart.sh >~/quickstart.log 2>&1 &
await $! ~/quickstart.log 'Now change the price'
echo "deploy/quickstart.sh showed a snapshot after $SECONDS s"
sed -i 's/"price": 49/"price": 51/' deploy/example-shop/products.json
await $! ~/quickstart.log '51.00'
kill $!
wait $!
git checkout --quiet deploy/example-shop

SECONDS=0
tests/run.sh | grep -v '^\[[0-9]*/[0-9]*\] '
echo "tests/run.sh took $SECONDS s"

deploy/build-package.sh | tail -n 1
if ! cp /srv/old.deb ~/old.deb 2>/dev/null; then
  git worktree add --quiet --detach ~/old 85def5f
  ~/old/deploy/build-package.sh | tail -n 1
  cp ~/old/build/release/prerenderd_*.deb ~/old.deb
fi
