#!/bin/sh
# Installs what is missing from the Debian package lists beside this file: packages.sh LIST...
# Where it cannot, it names the packages and succeeds, since equivalents may be there already.
set -eu

say() {
    echo "set-up: $*" >&2
}

is_installed() {
    dpkg-query --show --showformat='${db:Status-Status}\n' "$1" 2>/dev/null | grep -qx installed
}

is_available() {
    LC_ALL=C apt-cache policy "$1" | grep -q 'Candidate: [^(]'
}

wanted=$(cd "$(dirname "$0")" && for list; do sed 's/#.*//' "$list.apt"; done | sort -u | xargs)

if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
    say "this is no Debian system; going on in the hope that it has the equivalents of: $wanted"
    exit 0
fi

missing=
for package in $wanted; do
    is_installed "$package" || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

say "missing packages:$missing"
as_root=
if [ "$(id -u)" != 0 ]; then
    as_root=sudo
    if ! command -v sudo >/dev/null || ! sudo true; then
        say "going on without them; as root, run: apt-get install$missing"
        exit 0
    fi
fi

apt="$as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300"
$apt update || say "the package lists could not be refreshed"

available=
for package in $missing; do
    if is_available "$package"; then
        available="$available $package"
    else
        say "this release has no $package; going on without it"
    fi
done
[ -n "$available" ] || exit 0

say "installing$available"
$apt install --yes --no-install-recommends --no-remove $available >/dev/null
