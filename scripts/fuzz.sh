#!/usr/bin/env bash
# ./run fuzz [TARGET] [SECONDS]: runs one fuzzer of tests/fuzz, or each in turn, until one fails.
# What they learn stays in build/fuzz/corpus, and an input that fails is saved in build/fuzz.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
source "$root/scripts/environment.sh"
toolchain=$(realpath "$(dirname "$(type -P g++)")/..")
build=$root/build/fuzz

mapfile -t targets < <(basename --suffix=.cpp "$root"/tests/fuzz/*.cpp)
if [[ ${1:-} =~ [^0-9] ]]; then
  [[ -f $root/tests/fuzz/$1.cpp ]] || die "there is no fuzzer $1: choose from ${targets[*]}"
  targets=("$1")
  shift
fi
seconds=${1:-60}
[[ $seconds =~ ^[1-9][0-9]*$ ]] || die "the time must be a whole number of seconds, not $seconds"

find_gcc_libraries
quietly cmake -S "$root/tests/fuzz" -B "$build" -G Ninja -DCMAKE_PREFIX_PATH="$toolchain" \
  -DCMAKE_CXX_COMPILER="$(type -P clang++-22)" -DCMAKE_CXX_FLAGS="${gcc_libraries[*]}" \
  -DCMAKE_CXX_COMPILER_LAUNCHER=ccache
quietly ninja -C "$build" -j "$(nproc)" "${targets[@]}"
python "$root/tests/fuzz/seeds.py" "$build/corpus"

for target in "${targets[@]}"; do
  log=$build/$target.log
  if ! "$build/$target" "$build/corpus/$target" -max_total_time="$seconds" -timeout=10 \
    -artifact_prefix="$build/$target-" 2>"$log"; then
    tail -n 60 "$log" >&2
    die "the fuzzer $target failed; all that it printed is in $log"
  fi
  echo "$target: $(tail -n 1 "$log")"
done
