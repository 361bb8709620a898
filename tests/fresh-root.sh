#!/usr/bin/env bash
# Proves the README's two commands and the package on a minimal Debian, from a clone of HEAD. Needs root.
#   tests/fresh-root.sh [SUITE]   bookworm by default
# OLD_PACKAGE may name the package of the last release, which is otherwise built too.
set -euo pipefail
cd "$(dirname "$0")/.."
export PATH="$PATH:/usr/sbin"

((EUID == 0)) || exec sudo "tests/fresh-root.sh" "$@"
deploy/install-packages.sh fresh-root
work="$(mktemp -d /var/tmp/prerenderd-root.XXXXXX)"
trap 'rm -rf --one-file-system "$work"' EXIT

# inside ROOT COMMAND...: its mounts and processes end with the command.
inside() {
  # shellcheck disable=SC2016
  unshare --mount --pid --fork --kill-child sh -ec '
    mount --bind "$0" "$0"
    mount -t proc proc "$0/proc"
    mount --rbind /dev "$0/dev"
    mount --rbind /sys "$0/sys"
    # Not chroot, in which the kernel refuses the namespaces of a browser sandbox.
    cd "$0" && pivot_root . mnt && umount --lazy /mnt
    exec env -i PATH=/usr/sbin:/usr/bin NODE_EXTRA_CA_CERTS=/etc/ssl/certs/ca-certificates.crt "$@"' "$work/$1" "${@:2}"
}

debootstrap --variant=minbase --include=ca-certificates "${1:-bookworm}" "$work/user" >/dev/null
printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$work/user/usr/sbin/policy-rc.d"
cp -L /etc/resolv.conf /etc/hosts "$work/user/etc/"
cp -r /usr/local/share/ca-certificates "$work/user/usr/local/share/"
inside user update-ca-certificates >/dev/null
git clone --quiet --bare . "$work/user/srv/prerenderd.git"
cp -r tests/fresh_root deploy/example-shop "$work/user/srv/"
cp -a "$work/user" "$work/server"
[[ -z "${OLD_PACKAGE:-}" ]] || cp "$OLD_PACKAGE" "$work/user/srv/old.deb"

inside user /srv/fresh_root/readme.sh
cp "$work"/user/home/newcomer/prerenderd/build/release/prerenderd_*.deb "$work/server/srv/"
cp "$work/user/home/newcomer/old.deb" "$work/server/srv/"
inside server /srv/fresh_root/package.sh
echo "Both commands, the package and the upgrade work in a fresh root."
