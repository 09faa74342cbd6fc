# Sourced by ./run: makes conda environments in the user's cache, with no root needed.

cache=${SFUMATO_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/sfumato}

# Runs a command, and shows its output only if it fails.
quietly() {
  local output
  if ! output=$("$@" 2>&1); then
    echo "$output" >&2
    return 1
  fi
}

micromamba_release=2.3.3-0
micromamba_sha256=9496f94a8b78c536573c93d946ec9bba74bd9ff79ee55aaa4b546e30db8f511b

die() {
  echo "error: $*" >&2
  exit 1
}

# Prints the path of a pinned micromamba, which it fetches into the cache the first time.
pinned_micromamba() {
  local program=$cache/micromamba-$micromamba_release/micromamba
  local url=https://github.com/mamba-org/micromamba-releases/releases/download
  url+=/$micromamba_release/micromamba-linux-64
  local way_out="install micromamba, mamba or conda, and run this again"
  if [[ ! -x $program ]]; then
    [[ $(uname -m) == x86_64 ]] || die "./run fetches micromamba for x86-64 only: $way_out"
    echo "Fetching $url" >&2
    mkdir -p "${program%/*}"
    if type -P curl >/dev/null; then
      curl --fail --silent --show-error --location --retry 3 --output "$program.part" "$url"
    else
      wget --no-verbose --tries=3 --output-document="$program.part" "$url"
    fi || die "cannot fetch micromamba with curl or wget: $way_out"
    if [[ $(sha256sum <"$program.part") != "$micromamba_sha256 "* ]]; then
      rm "$program.part"
      die "the micromamba that arrived has the wrong SHA-256, and was not run: $way_out"
    fi
    chmod +x "$program.part"
    mv "$program.part" "$program"
  fi
  echo "$program"
}

# Prints the path of micromamba, mamba or conda.
package_manager() {
  type -P micromamba || type -P mamba || type -P conda || pinned_micromamba
}

# environment_prefix NAME FILE: named after the file's content, so clones share it and an edit makes
# a new one.
environment_prefix() { echo "$cache/$1-$(sha256sum <"$2" | cut -c1-12)"; }

# use_environment NAME FILE: puts FILE's environment on PATH and its prefix in the variable NAME.
use_environment() {
  local name=$1 file=$2 prefix manager
  [[ $(uname -s) == Linux ]] || die "Sfumato runs on Linux (on Windows, in WSL 2), not $(uname -s)"
  prefix=$(environment_prefix "$name" "$file")
  if [[ ! -f $prefix/.complete ]]; then
    mkdir -p "$cache"
    (
      flock 9
      [[ -f $prefix/.complete ]] && exit
      echo "Installing the packages of ${file#"$root"/} into $prefix. This happens once." >&2
      manager=$(package_manager)
      rm -rf "$prefix"
      quietly "$manager" env create --yes --prefix "$prefix" --file "$file"
      touch "$prefix/.complete"
    ) 9>"$cache/lock"
  fi
  printf -v "$name" %s "$prefix"
  export PATH=$prefix/bin:$PATH
}

# Sets gcc_libraries to the options with which Clang borrows the C and C++ libraries of the
# toolchain's GCC, which the dependencies were built on.
find_gcc_libraries() {
  gcc_libraries=("--gcc-install-dir=$(dirname "$(g++ -print-libgcc-file-name)")"
    "--sysroot=$(g++ -print-sysroot)")
}
