#!/usr/bin/env bash
# In a fresh root: installs the package with only what it depends on, and runs it as the unit would.
set -euo pipefail
# shellcheck source=tests/fresh_root/await.sh
source "$(dirname "$0")/await.sh"
export DEBIAN_FRONTEND=noninteractive
settings=/etc/prerenderd/prerenderd.toml
as_service=(setpriv --reuid prerenderd --regid prerenderd --clear-groups --no-new-privs env STATE_DIRECTORY=/var/lib/prerenderd)

apt-get update -qq
apt-get install -y -qq --no-install-recommends /srv/prerenderd_*.deb >/dev/null
prerenderd --version
test -f /usr/share/man/man1/prerenderd.1.gz

apt-get install -y -qq --no-install-recommends nodejs >/dev/null
node /srv/example-shop/server.mjs --port 0 >/tmp/shop &
await $! /tmp/shop http
shop="$(cat /tmp/shop)"
sed -i "s|^# origins = .*|origins = [\"$shop\"]|" "$settings"

install -d -m 0700 -o prerenderd /var/lib/prerenderd
"${as_service[@]}" prerenderd doctor --config "$settings"
"${as_service[@]}" prerenderd run --config "$settings" 2>/tmp/log &
daemon=$!
await $daemon /tmp/log 'is ready'
prerenderd status --watch >/tmp/status &
await $! /tmp/status '7 of 7 pages'
kill $!
prerenderd explain "$shop/p/1" | grep 'as a hit'
kill $daemon
wait $daemon

apt-get install -y -qq --reinstall /srv/prerenderd_*.deb >/dev/null
grep -q "$shop" "$settings"
apt-get purge -y -qq prerenderd >/dev/null
test ! -e "$settings" -a -d /var/lib/prerenderd/postgres
