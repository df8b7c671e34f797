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

# packages_in LIST SECTION...
packages_in() {
  local section
  for section in "${@:2}"; do
    sed -n "/^\[$section\]/,/^\[/{/^[a-z0-9]/p}" "scripts/$1"
  done
}

conda_program() { command -v micromamba || command -v mamba || command -v conda; }

# conda_create PREFIX ARGUMENT...: the arguments are packages and options. It does nothing if the
# prefix was made from the same ones.
conda_create() {
  local prefix=$PWD/$1 program
  [[ $(cat "$prefix/.made-from" 2>/dev/null) != "${*:2}" ]] || return 0
  program=$(conda_program) || fail "this needs micromamba or conda on the PATH"
  echo "Installing $1 from conda-forge" >&2
  rm -rf "$prefix"
  "$program" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
    "${@:2}" >&2 || fail "$1 could not be installed from conda-forge"
  echo "${*:2}" >"$prefix/.made-from"
}

# conda_install SECTION...: of scripts/conda-packages. What they hold runs on RHEL 8.
conda_install() {
  [[ $(uname -m) == x86_64 ]] || fail "conda-forge's packages are used only on x86-64"
  local section packages
  for section; do
    mapfile -t packages < <(packages_in conda-packages "$section")
    CONDA_OVERRIDE_GLIBC=2.28 conda_create "build/conda/$section" "${packages[@]}"
  done
}

# Whether build/ takes its packages from conda-forge. Remove build/ to choose again.
uses_conda() { [[ -d build/conda/bin ]]; }

# Puts conda-forge's tools on the PATH, with its compilers and MPIs under Debian's names.
enter_conda() {
  local root=$PWD/build/conda tool mpi stack
  mkdir -p "$root/bin"
  for tool in gcc g++; do ln -sf "$root/build/bin/x86_64-conda-linux-gnu-$tool" "$root/bin/$tool"; done
  for mpi in openmpi mpich; do
    stack=$PWD/build/stacks/${mpi}5
    # MPICH's wrapper leaves it to the environment to find its library.
    printf '#!/usr/bin/env bash\nOMPI_CC=gcc MPICH_CC=gcc exec %q "$@" %q\n' \
      "$stack/bin/mpicc" "-Wl,-rpath,$stack/lib" >"$root/bin/mpicc.$mpi"
    printf '#!/usr/bin/env bash\nexec %q "$@"\n' "$stack/bin/mpirun" >"$root/bin/mpirun.$mpi"
    chmod +x "$root/bin"/mpi{cc,run}."$mpi"
  done
  [[ $PATH == "$root/bin:"* ]] || export PATH=$root/bin:$root/build/bin:$root/test/bin:$PATH
}

# install_with_conda SECTION...: in place of these sections of scripts/packages.
install_with_conda() {
  local section
  for section; do
    case $section in
      build) conda_install build old-glibc ;;
      mpi) scripts/newer-stacks openmpi5 ;;
      test) conda_install test && scripts/newer-stacks openmpi5 mpich5 ;;
      *) fail "this needs Debian 12 and its packages: $(packages_in packages "$section" | xargs)" ;;
    esac
  done
  enter_conda
}

# install_packages SECTION...: installs what is missing of these sections of scripts/packages, with
# apt if that may be used, and else from conda-forge.
install_packages() {
  local package missing=() sections=("$@")
  # Other distributors' Node.js has its own npm, which conflicts with Debian's.
  if [[ " $* " == *" build "* ]] && ! command -v npm >/dev/null; then sections+=(npm); fi
  for package in $(packages_in packages "${sections[@]}"); do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  if ! uses_conda && ((${#missing[@]} == 0)); then return; fi

  local as_root=sudo
  ((EUID != 0)) || as_root="env"
  if uses_conda || { conda_program && ! apt_needs_no_password; } &>/dev/null; then
    install_with_conda "$@"
  elif command -v apt-get >/dev/null && command -v "$as_root" >/dev/null; then
    install_with_apt "$as_root" "${missing[@]}"
  elif command -v cmake >/dev/null && ! command -v dpkg-query >/dev/null; then
    echo "There is neither apt nor micromamba or conda: going on as if the equivalents of these" \
      "Debian packages were installed: ${missing[*]}" >&2
  else
    fail "put micromamba or conda on the PATH, or have these Debian packages or their equivalents installed: ${missing[*]}"
  fi
}

apt_needs_no_password() { command -v apt-get && { ((EUID == 0)) || sudo --non-interactive true; }; }

# install_with_apt sudo|env PACKAGE...
install_with_apt() {
  local apt=("$1" env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=300)
  shift
  echo "Installing $*" >&2
  # One unreachable repository fails the update, but the others may have all that is needed.
  "${apt[@]}" update >&2 || true
  "${apt[@]}" install -y --no-install-recommends "$@" >&2 ||
    fail "the missing packages could not be installed. Put micromamba or conda on the PATH, or run as root: apt-get update && apt-get install $*"
}

# configure CMAKE_OPTION...: build/ keeps the options that it was given before. Scripts may run side
# by side, so they take turns at configuring and building.
configure() {
  if uses_conda && ! grep -qs ^CMAKE_TOOLCHAIN_FILE build/CMakeCache.txt; then
    rm -rf build/CMakeCache.txt build/CMakeFiles
    set -- --toolchain "$PWD/cmake/conda.cmake" "$@"
  fi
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
  install_packages build mpi test sanitize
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

# build_portable CMAKE_OPTION...: builds what every package holds, in build/portable.
build_portable() {
  conda_install build old-glibc packaging
  scripts/newer-stacks cuda
  # conda-forge has no OTF2. Debian's static library runs on any glibc.
  local otf2=$PWD/build/conda/otf2 library=/usr/lib/x86_64-linux-gnu/libopen-trace-format2.a
  if [[ -z ${OTF2_ROOT-} ]]; then
    command -v apt-get >/dev/null ||
      fail "set OTF2_ROOT to an installation of OTF2 3 that has lib/libotf2.a and COPYING"
    [[ -e $library ]] || install_with_apt "$( ((EUID == 0)) && echo env || echo sudo)" libopen-trace-format2-dev
    mkdir -p "$otf2"/{include,lib}
    cp -ru /usr/include/otf2 "$otf2/include"
    cp -u "$library" "$otf2/lib/libotf2.a"
    cp /usr/share/doc/libopen-trace-format2-dev/copyright "$otf2/COPYING"
  fi
  export PATH=$PWD/build/conda/build/bin:$PWD/build/conda/packaging/bin:$PATH
  umask 022
  cmake -S . -B build/portable -G Ninja --log-level=WARNING --toolchain "$PWD/cmake/conda.cmake" \
    -DUCTRACE_TESTS=OFF -DUCTRACE_RELEASE=ON -DOTF2_ROOT="${OTF2_ROOT:-$otf2}" "$@" >&2
  build_in build/portable all
}

# pack TXZ|RPM|DEB FOLDER
pack() {
  cpack --config build/portable/CPackConfig.cmake -G "$1" -B "$2" >&2
  rm -rf "$2/_CPack_Packages/Linux/$1"
}
