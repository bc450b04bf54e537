#!/bin/sh
# sanitize.sh address|thread|units [PYTEST_ARGUMENT...]
# Builds in build/sanitize-KIND, and runs the tests there: under `address` (with UBSan) all of them,
# and under `thread` the engine's. `units` is `address` for the unit tests and the fuzzers' seeds
# alone; it does not optimise, which makes it quick to build.
# Reports go to files, so that one fails the run even where a test expects the program to fail.
set -eu
cd "$(dirname "$0")/.."
kind=$1
shift
dir=$PWD/build/sanitize-$kind
sanitizer=$kind build_type= targets='all unit_tests'
case $kind in
  units) units='*' files= sanitizer=address build_type=None targets='unit_tests fuzzers' ;;
  address) units='*' files=tests/integration ;;
  thread)
    units='Engine.*:Trials.*'
    files=$(printf 'tests/integration/test_%s.py ' cache_storage failures faults shared_cache waves)
    ;;
  *) echo "the kinds are address, thread and units" >&2 && exit 2 ;;
esac
# shellcheck disable=SC2086
[ $# -gt 0 ] || set -- $files -n 2

# shellcheck disable=SC2086
cmake -S . -B "$dir" -G Ninja -DCMAKE_UNITY_BUILD=ON -DKERNMILL_SANITIZE="$sanitizer" \
  -DCMAKE_BUILD_TYPE="$build_type" ${CMAKE_FLAGS:-}
# shellcheck disable=SC2086
cmake --build "$dir" --target $targets

reports=$dir/reports
rm -rf "$reports"
mkdir -m 1777 "$reports"
# UBSan traps, and ASan reports the trap. Some tests preload a library of their own.
export ASAN_OPTIONS="log_path='$reports/asan':handle_sigill=1:handle_abort=1:verify_asan_link_order=0"
export TSAN_OPTIONS="log_path='$reports/tsan'"
export KERNMILL_BINARY="$dir/bin/kernmill"
status=0
"$dir/bin/unit_tests" --gtest_brief=1 --gtest_filter="$units" || status=1
if [ "$kind" = units ]; then
  python3 tests/fuzz/seeds.py "$dir/seeds"
  for source in tests/fuzz/*_fuzz.cpp; do
    name=$(basename "$source" .cpp)
    "$dir/bin/$name" "$dir/seeds/$name" || { echo "$name fails on its seeds" >&2 && status=1; }
  done
else
  build/venv/bin/python -m pytest "$@" || status=1
fi
# A process that is killed while it looks for leaks leaves a note, and no summary.
for report in $(grep -rl '^SUMMARY: \|CHECK failed' "$reports" | sed 's|.*/||'); do
  cat "$reports/$report" >&2
  status=1
done
exit $status
