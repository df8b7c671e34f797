# shellcheck shell=bash
# What the scripts share. Sourcing it changes to the repository's root.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

fail() {
  printf '%s: %s\n' "${0##*/}" "$1" >&2
  exit 1
}

# handle_help ARGUMENTS...: prints the comment at the top of the calling script if asked to.
handle_help() {
  [[ ${1-} == -h || ${1-} == --help ]] || return 0
  sed -n '2,/^$/s/^# \{0,1\}//p' "scripts/${0##*/}"
  exit 0
}

# packages_in SECTION...
packages_in() {
  local section
  for section; do
    sed -n "/^\[$section\]/,/^\[/{/^[a-z0-9]/p}" scripts/packages
  done
}

# install_packages SECTION...: installs what is missing of these sections of scripts/packages.
install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian: going on as if the equivalents of scripts/packages were installed." >&2
    return
  fi
  # Other distributors' Node.js has its own npm, which conflicts with Debian's.
  if [[ " $* " == *" build "* ]] && ! command -v npm >/dev/null; then set -- "$@" npm; fi
  local package missing=()
  for package in $(packages_in "$@"); do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0

  local advice="As root, run: apt-get update && apt-get install ${missing[*]}"
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=300)
  if ((EUID != 0)); then
    command -v sudo >/dev/null || fail "packages are missing, and there is no sudo. $advice"
    apt=(sudo "${apt[@]}")
  fi
  echo "Installing ${missing[*]}" >&2
  # One unreachable repository fails the update, but the others may have all that is needed.
  "${apt[@]}" update >&2 || true
  "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >&2 ||
    fail "the missing packages could not be installed. $advice"
}

# configure CMAKE_OPTION...: build/ keeps the options that it was given before. Scripts may run side
# by side, so they take turns at configuring and building.
configure() {
  [[ -f build/CMakeCache.txt ]] || set -- -G Ninja -DUCTRACE_TESTS=OFF "$@"
  flock . cmake -S . -B build --log-level=WARNING "$@" >&2
}

# configure_sanitized address|thread: in build/address or build/thread. The first has libFuzzer's
# coverage too, so that scripts/sanitize and scripts/fuzz compile the libraries once between them.
configure_sanitized() {
  local flags=-fsanitize=thread fuzz=OFF
  if [[ $1 == address ]]; then
    flags="-fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS"
    fuzz=ON
  fi
  install_packages build test sanitize
  cmake -S . -B "build/$1" -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=None \
    -DCMAKE_C_COMPILER=clang-22 -DCMAKE_CXX_COMPILER=clang++-22 \
    -DCMAKE_CXX_FLAGS="-O1 -g1 -w $flags" -DUCTRACE_FUZZ="$fuzz" >&2
}

# build_in FOLDER TARGET...
build_in() {
  flock . cmake --build "$1" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "${@:2}" >&2
}

# build TARGET...
build() { build_in build "$@"; }
