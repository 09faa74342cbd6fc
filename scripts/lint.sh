#!/usr/bin/env bash
# ./run lint [FILE...]: checks the named files, or all. Each check runs, even if another has failed.
set -euo pipefail

files=()
if (($# > 0)); then
  paths=$(realpath --canonicalize-existing -- "$@")
  mapfile -t files <<<"$paths"
fi
cd "$(dirname "${BASH_SOURCE[0]}")/.."
if (($# == 0)); then
  mapfile -t files < <(find "$PWD" -mindepth 1 \( -name '.*' -o -path "$PWD/build" -o \
    -path "$PWD/shared" \) -prune -o -type f -print | sort)
fi

cpp=() units=() python=() typed=() web=()
for file in "${files[@]#"$PWD"/}"; do
  case $file in
    *.h | *.cuh) cpp+=("$file") ;;
    *.cpp) cpp+=("$file") units+=("$file") ;;
    tests/*.py) python+=("$file") ;;
    *.py) python+=("$file") typed+=("$file") ;;
    apps/web/*.js | apps/web/*.ts | apps/web/*.css | apps/web/*.html) web+=("$file") ;;
  esac
done

source scripts/environment.sh

# Headers are checked as part of the files that include them.
tidy() {
  # conda's GCC searches its own prefix unasked, so the compile commands leave that out.
  local program search=()
  for program in g++ clang-tidy; do
    search+=("--extra-arg=-idirafter$(dirname "$(type -P "$program")")/../include")
  done
  # Clang cannot read GCC's precompiled headers, and looks for its own beside them. An editor's Clang
  # would find those too, and may be of another version.
  local header
  find_gcc_libraries
  trap 'find build -name cmake_pch.hxx.pch -delete' EXIT
  for header in build/{,tests/}CMakeFiles/*/cmake_pch.hxx; do
    clang++-22 "${gcc_libraries[@]}" "${search[@]#--extra-arg=}" -std=c++20 -fPIC -pthread \
      -fvisibility=hidden -fpch-instantiate-templates -w -x c++-header "$header" -o "$header.pch"
  done
  printf '%s\0' "$@" | xargs -0 -n 1 -P "$(nproc)" \
    clang-tidy -p build --quiet "${search[@]}" --extra-arg=-O0 # As those headers were made.
}

# The page's modules are checked as a whole. conda's launcher finds the checker through its prefix.
types() { CONDA_PREFIX=$(dirname "$(type -P tsc)")/.. tsc --project apps/web; }

failed=()
check() { "$@" || failed+=("$1"); }

if ((${#cpp[@]} > 0)); then
  check clang-format --dry-run --Werror "${cpp[@]}"
  check scripts/check_layers.py "${cpp[@]}"
fi
if ((${#python[@]} > 0)); then
  check ruff check --quiet "${python[@]}"
  check ruff format --quiet --diff "${python[@]}"
fi
if ((${#typed[@]} > 0)); then check mypy --no-error-summary "${typed[@]}"; fi
if ((${#web[@]} > 0)); then
  check biome ci --colors=off --error-on-warnings "${web[@]}"
  check types
fi
if ((${#units[@]} > 0)); then check tidy "${units[@]}"; fi

if ((${#failed[@]} > 0)); then
  echo "These checks failed: ${failed[*]}" >&2
  exit 1
fi
