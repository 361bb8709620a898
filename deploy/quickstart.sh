#!/usr/bin/env bash
# Installs what is missing, builds prerenderd and runs it: quickstart.sh [SITE_URL]
# With no URL it runs on an example shop. Ctrl-C stops everything.
set -euo pipefail
cd "$(dirname "$0")/.."

if (($# > 1)) || [[ $# == 1 && ! "$1" =~ ^https?://[^/] ]]; then
  echo "Usage: deploy/quickstart.sh [SITE_URL], such as https://shop.example" >&2
  exit 2
fi
site="${1:-}"
prerenderd=build/release/prerenderd

build() {
  deploy/install-packages.sh run build "$@"
  echo "Building $prerenderd. The first time takes a few minutes."
  [[ -f build/release/build.ninja ]] || cmake --preset release >/dev/null
  cmake --build --preset release --parallel "$(nproc)" --target prerenderd
}

# The port itself, or 0 (any free one) if something listens there.
port_or_any() {
  if grep -qsE ":$(printf %04X "$1") 0+:0000 0A" /proc/net/tcp /proc/net/tcp6; then echo 0; else echo "$1"; fi
}

choose_listeners() {
  export PRERENDERD_SERVE__LISTEN="${PRERENDERD_SERVE__LISTEN:-127.0.0.1:$(port_or_any 3000)}"
  export PRERENDERD_ADMIN__LISTEN="${PRERENDERD_ADMIN__LISTEN:-127.0.0.1:$(port_or_any 3001)}"
}

if [[ -n "$site" ]]; then
  build
  choose_listeners
  # A folder for each site. PostgreSQL will not run as root, and its user cannot enter root's home.
  if ((EUID == 0)); then states=/var/lib; else states="${XDG_STATE_HOME:-$HOME/.local/state}"; fi
  host="${site#*://}"
  host="${host%%[/?#]*}"
  export PRERENDERD_STATE_DIR="${PRERENDERD_STATE_DIR:-$states/prerenderd-quickstart/${host//[^A-Za-z0-9.-]/_}}"
  echo "Snapshots are kept in $PRERENDERD_STATE_DIR. Ctrl-C stops the daemon."
  exec "$prerenderd" run "$site"
fi

build example
choose_listeners
scratch="$(mktemp -d /tmp/prerenderd-example.XXXXXX)"
chmod 711 "$scratch"
children=()

finish() {
  trap '' INT TERM HUP
  ((${#children[@]} == 0)) || kill "${children[@]}" 2>/dev/null || true
  wait
  rm -rf "$scratch"
}
trap finish EXIT
trap 'exit 0' INT TERM HUP

give_up() {
  echo "$1" >&2
  cat "$scratch/log" >&2
  exit 1
}

check_children() {
  local child
  for child in "${children[@]}"; do
    kill -0 "$child" 2>/dev/null || give_up "The shop or the daemon has stopped."
  done
}

# await WHAT COMMAND...
await() {
  local deadline=$((SECONDS + 120))
  until "${@:2}"; do
    check_children
    ((SECONDS < deadline)) || give_up "Gave up waiting for $1."
    sleep 0.2
  done
}

crawl() { curl --silent --noproxy '*' --max-time 30 --user-agent Googlebot "$@"; }
words() { tr -d '\n' | sed -e 's/.*<div id="app">//' -e 's/<[^>]*>/ /g' -e 's/  */ /g' -e 's/^ //' -e 's/ $//'; }
show() { printf '\n%s\n  $ curl %s\n  %s\n' "$1" "$2" "${3:-(no text at all)}"; }
rendered() { crawl --include "$serve/$shop/p/1" | grep -iE '^x-prerenderd-cache: (hit|rendered)' >/dev/null; }
# Read through the admin API, so that no crawler request is what brings the new render.
stored_words() {
  crawl --fail "$admin/v1/snapshots?url=$shop/p/1" | node -p 'JSON.parse(fs.readFileSync(0)).html' 2>/dev/null | words
}

: >"$scratch/log"
node deploy/example-shop/server.mjs --port "$(port_or_any 8080)" >"$scratch/shop" &
children+=($!)
await "the shop" test -s "$scratch/shop"
read -r shop <"$scratch/shop"

sed "s|http://127.0.0.1:8080|$shop|" deploy/example-shop/prerenderd.toml >"$scratch/prerenderd.toml"
# The example keeps out of any database, and uses no token, that the environment names.
env -u PRERENDERD_DATABASE__URL -u PRERENDERD_SERVE__TOKEN -u PRERENDERD_ADMIN__TOKEN \
  "$prerenderd" run --config "$scratch/prerenderd.toml" --set "state_dir=$scratch/state" 2>>"$scratch/log" &
children+=($!)
await "the daemon" grep -q 'is ready' "$scratch/log"
read -r serve admin < <(sed -n 's/.*crawlers on \([^ ]*\) and admin on \([^ ]*\) .*/\1 \2/p' "$scratch/log")

show "Before: what a crawler reads on the shop itself" "$shop/p/1" "$(crawl "$shop/p/1" | words)"
await "the first render" rendered
shown="$(crawl "$serve/$shop/p/1" | words)"
show "After: what it reads through prerenderd" "$serve/$shop/p/1" "$shown"

cat <<END

  The shop      $shop
  Status page   $admin
  Daemon's log  $scratch/log

Now change the price of the first product in deploy/example-shop/products.json, and save.
A probe will notice, and the page will be rendered again. Ctrl-C stops everything.
END

while sleep 1; do
  check_children
  stored="$(stored_words)" || continue
  [[ "$stored" != "$shown" ]] || continue
  shown="$stored"
  show "$(date +%T) The snapshot has changed" "$serve/$shop/p/1" "$shown"
done
