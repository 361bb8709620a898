#!/usr/bin/env bash
# Installs what is missing from the named groups of packages.txt: install-packages.sh GROUP...
set -euo pipefail

list="$(dirname "$0")/packages.txt"
PATH="$PATH:/usr/sbin:/sbin"

installed() {
  local name
  for name in ${1//|/ }; do
    [[ "$(dpkg-query -W -f '${db:Status-Status}' "$name" 2>/dev/null)" == installed ]] && return 0
  done
  return 1
}

offered() {
  local name
  for name in ${1//|/ }; do
    if LC_ALL=C apt-cache policy "$name" | grep 'Candidate: [0-9]' >/dev/null; then
      echo "$name"
      return
    fi
  done
  echo "This system offers no package ${1//|/ or }." >&2
  return 1
}

if ! command -v apt-get >/dev/null; then
  echo "This is not a Debian system. Install the equivalents of $list yourself." >&2
  exit 0
fi

missing=()
group=""
while read -r package command; do
  case "$package" in
    "" | "#"*) ;;
    "["*) group="${package//[][]/}" ;;
    *)
      [[ " $* " == *" $group "* ]] || continue
      [[ -n "$command" ]] && command -v "$command" >/dev/null && continue
      installed "$package" || missing+=("$package")
      ;;
  esac
done <"$list"
((${#missing[@]} > 0)) || exit 0

as_root=()
((EUID == 0)) || as_root=(sudo)
echo "Installing with ${as_root[*]:+sudo }apt-get: ${missing[*]%%|*}"
"${as_root[@]}" apt-get update -qq
names=()
for package in "${missing[@]}"; do
  name="$(offered "$package")"
  names+=("$name")
done
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${names[@]}" >/dev/null

# The tests start their own copies of these. Debian would leave each listening on the network.
for name in "${names[@]}"; do
  if [[ -d /run/systemd/system && "$name" =~ ^(nginx|caddy|haproxy|pgbouncer|prometheus) ]]; then
    "${as_root[@]}" systemctl disable --now "${BASH_REMATCH[1]}.service"
  fi
done
