#!/bin/sh
# Installs the Debian or Ubuntu packages of one group that are still missing.
set -eu

case "$1" in
  build)
    packages="g++ cmake ninja-build pkg-config git ca-certificates python3 python3-dev python3-pip
      python3-venv libarchive-dev libcli11-dev libcurl4-openssl-dev libdeflate-dev libfmt-dev
      libgmock-dev libgtest-dev libisal-dev liblz4-dev libssl-dev libtomlplusplus-dev libzstd-dev
      nlohmann-json3-dev zlib1g-dev" ;;
  test) packages="binutils fish gcc-mingw-w64-x86-64-win32 procps zsh" ;;
  bench) packages="ccache time" ;;
  *) echo "usage: $0 build|test|bench" >&2; exit 2 ;;
esac
# A rustc from rustup serves as well.
if [ "$1" = test ] && ! rustc --version >/dev/null 2>&1; then packages="$packages rustc"; fi

if ! command -v dpkg-query >/dev/null; then
  echo "This is not Debian or Ubuntu. Install your system's equivalents of:" $packages >&2
  exit 0
fi

missing=
for package in $packages; do
  status=$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null || true)
  [ "$status" = installed ] || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

sudo=
[ "$(id -u)" = 0 ] || sudo=sudo
echo "Installing:$missing" >&2
$sudo apt-get update -qq
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
