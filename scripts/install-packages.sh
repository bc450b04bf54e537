#!/bin/sh
# Installs the Debian or Ubuntu packages of one group that are still missing.
# With --missing after the group, only prints them.
set -eu

case "$1" in
  build)
    packages="g++ cmake ninja-build pkg-config git ca-certificates python3 python3-dev python3-pip
      python3-venv libarchive-dev libcli11-dev libcurl4-openssl-dev libdeflate-dev libfmt-dev
      libgmock-dev libgtest-dev libisal-dev liblz4-dev libssl-dev libtomlplusplus-dev libzstd-dev
      nlohmann-json3-dev zlib1g-dev" ;;
  test) packages="binutils bubblewrap fish g++-aarch64-linux-gnu gcc-mingw-w64-x86-64-win32 procps
      qemu-user wine64 zsh" ;;
  dist) packages="dpkg-dev nasm perl" ;;
  bench) packages="time" ;;
  *) echo "usage: $0 build|test|dist|bench" >&2; exit 2 ;;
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
if [ "${2:-}" = --missing ]; then echo $missing; exit 0; fi

sudo=
[ "$(id -u)" = 0 ] || sudo=sudo
if ! command -v "${sudo:-true}" >/dev/null; then
  echo "error: there is no sudo. Run this as root, then try again: apt install$missing" >&2
  exit 1
fi
echo "Installing:$missing" >&2
$sudo apt-get update -qq
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
