#!/usr/bin/env bash
# In a fresh root: installs the last release's package with only what it depends on, upgrades it, and runs each
# as the unit would.
set -euo pipefail
# shellcheck source=tests/fresh_root/await.sh
source "$(dirname "$0")/await.sh"
export DEBIAN_FRONTEND=noninteractive
settings=/etc/prerenderd/prerenderd.toml
as_service=(setpriv --reuid prerenderd --regid prerenderd --clear-groups --no-new-privs env STATE_DIRECTORY=/var/lib/prerenderd)

start() {
  "${as_service[@]}" prerenderd doctor --config "$settings"
  "${as_service[@]}" prerenderd run --config "$settings" 2>"/tmp/$1.log" &
  daemon=$!
  await $daemon "/tmp/$1.log" 'is ready'
  prerenderd status --watch >"/tmp/$1.status" &
  await $! "/tmp/$1.status" '7 of 7 pages'
  kill $!
  prerenderd explain "$shop/p/1" | grep 'as a hit'
}
stop() {
  kill $daemon
  wait $daemon
}
crawl() { curl --silent --fail --user-agent Googlebot --write-out '%header{etag}' "http://127.0.0.1:3000/$shop/p/1"; }

apt-get update -qq
apt-get install -y -qq --no-install-recommends /srv/old.deb nodejs curl >/dev/null
node /srv/example-shop/server.mjs --port 0 >/tmp/shop &
await $! /tmp/shop http
shop="$(cat /tmp/shop)"
sed -i "s|^# origins = .*|origins = [\"$shop\"]|" "$settings"
install -d -m 0700 -o prerenderd /var/lib/prerenderd
start old
before="$(crawl)"
stop

apt-get install -y -qq --no-install-recommends /srv/prerenderd_*.deb </dev/null >/dev/null
prerenderd --version
test -f /usr/share/man/man1/prerenderd.1.gz
grep -q "$shop" "$settings"
start new
test "$(crawl)" == "$before"
curl --silent http://127.0.0.1:3001/metrics | grep -x 'prerenderd_renders_total{outcome="stored"} 0'
sed -i 's/"price": 49/"price": 51/' /srv/example-shop/products.json
prerenderd refresh "$shop/p/1"
while sleep 1; do crawl; done >/tmp/crawled &
await $! /tmp/crawled '51.00'
kill $!
stop

apt-get purge -y -qq prerenderd >/dev/null
test ! -e "$settings" -a -d /var/lib/prerenderd/postgres
