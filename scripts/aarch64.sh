#!/usr/bin/env bash
# ./run exec scripts/aarch64.sh [GTEST_OPTION...]: cross-compiles the engine for 64-bit Arm, and runs
# the tests of its ops under qemu. It needs Debian's apt, but no root.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=$root/build/aarch64
source "$root/scripts/environment.sh"

use_environment cross "$root/tests/aarch64/host-environment.yml"
CONDA_SUBDIR=linux-aarch64 use_environment arm "$root/tests/aarch64/target-environment.yml"

# Unpacks Debian's Arm packages into $debian. The system's own lists of packages stay as they are.
debian=$build/debian
unpack_from_debian() (
  local apt=(apt-get -o APT::Architecture=arm64 -o APT::Architectures=arm64
    -o "Dir::State::Lists=$debian/lists" -o "Dir::Cache=$debian/cache" -o Dir::State::Status=/dev/null)
  mkdir -p "$debian/lists/partial" "$debian/cache"
  cd "$debian"
  quietly "${apt[@]}" update
  quietly "${apt[@]}" download "$@"
  for package in *.deb; do dpkg --extract "$package" .; done
  rm -r lists cache ./*.deb
  touch .complete
)
[[ -f $debian/.complete ]] || unpack_from_debian libtbb12 libtbb-dev libgtest-dev libgmock-dev

debian_libraries=$debian/usr/lib/aarch64-linux-gnu
quietly cmake -S "$root/tests/aarch64" -B "$build" -G Ninja -DCMAKE_SYSTEM_NAME=Linux \
  -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_CXX_COMPILER=aarch64-conda-linux-gnu-g++ \
  -DCMAKE_CXX_COMPILER_LAUNCHER=ccache -DCMAKE_COMPILE_WARNING_AS_ERROR=ON \
  -DCMAKE_CXX_STANDARD_INCLUDE_DIRECTORIES="$arm/include;$debian/usr/include" \
  -DCMAKE_EXE_LINKER_FLAGS="-L'$arm/lib' -L'$debian_libraries'"
quietly ninja --quiet -C "$build" -j "$(nproc)" -k 0

cd "$root"
exec qemu-execve-aarch64 -cpu neoverse-n1 -L "$cross/aarch64-conda-linux-gnu/sysroot" \
  -E "LD_LIBRARY_PATH=$arm/lib:$debian_libraries" "$build/op_tests" --gtest_brief=1 "$@"
