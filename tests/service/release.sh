# shellcheck shell=bash disable=SC2016,SC2034,SC2317
# The checks of tests/service/installation on what scripts/release has made.

as_user=(setpriv --reuid 65534 --regid 65534 --clear-groups)

# check_rpm CHECKOUT. Its scripts run in scripts/check-service.
check_rpm() {
  local release=$1/build/release
  query() { "$1/build/conda/packaging/bin/rpm" --dbpath "$PWD/rpmdb" -qp "$release"/*.rpm "${@:2}"; }
  version=$(query "$1" --queryformat '%{VERSION}')
  expect $'glibc >= 2.28\nlibgcc\nlogrotate' eval "query '$1' --requires | grep -v '^rpmlib\|^/bin/sh\|^config('"
  expect "" eval "query '$1' --provides | sed '/^\(config(\)\?uctrace/d'"
  expect $'/etc/logrotate.d/uctrace\n/etc/uctrace/uctrace.toml' query "$1" --configfiles
  query "$1" --queryformat '[%{FILEMODES:perms} %{FILEUSERNAME} %{FILENAMES}\n]' >rpm.files
  expect "" awk '$2 != "root" || $1 !~ /^.rw.r-.r-.$/' rpm.files
  expect "" awk '/^d/ && $3 !~ /uctrace/' rpm.files
  expect "$(tar -tf "$release"/*.tar.* | sed '/\/$/d; s,^[^/]*/,/usr/,; /^.usr.etc/d' | sort)" \
    eval "awk '!/^d/ && \$3 ~ /^.usr/ { print \$3 }' rpm.files | sort"
}

# unpack_release CHECKOUT PLACE: as an ordinary user, who then moves it.
unpack_release() {
  local tarball
  tarball=$(echo "$1"/build/release/uctrace-*.tar.*)
  (($(stat -c %s "$tarball") <= 40000000)) || failed "the tarball has more than 40 MB"
  mkdir -m 777 unpacked
  "${as_user[@]}" tar -C unpacked -xJ <"$tarball"
  mv unpacked/uctrace-* "$2"
  # Only debug information may name the place of the build.
  expect "$2/lib/libuctrace.so" grep -rlF "$1/build" "$2"
  for notice in elfutils libgrpc openssl otf2; do expect "" test -d "$2/share/doc/uctrace/licenses/$notice"; done
}

# Two roots with nothing but an old glibc, a shell, and a program that annotates and crashes.
make_old_systems() {
  local conda=$1/build/conda system sysroot=x86_64-conda-linux-gnu/sysroot
  for system in old-glibc:glibc-2.17 build:glibc-2.28; do
    mkdir -p "${system#*:}"/{bin,dev,proc,tmp,opt,var/tmp}
    mkdir "${system#*:}/lib64"
    cp -P "$conda/${system%:*}/$sysroot"/lib64/{ld-*,lib{c,dl,m,pthread,resolv,rt}[-.]*so*} "${system#*:}/lib64"
    cp -L "$conda/build/lib/libgcc_s.so.1" "${system#*:}/lib64"
    cp /bin/busybox "${system#*:}/bin/sh"
    "$conda/build/bin/x86_64-conda-linux-gnu-gcc" --sysroot "$conda/old-glibc/$sysroot" -g \
      -I"$1/recorder" tests/crashing.c -o "${system#*:}/bin/crashing" -ldl
  done
}

newest_glibc() { objdump -T "$@" | grep -o 'GLIBC_[0-9.]*' | sort -uV | tail -n 1; }

# check_old_systems PREFIX
check_old_systems() {
  local system folder crash_line
  crash_line=crashing.c:$(grep -n @crash tests/crashing.c | cut -d: -f1)
  expect GLIBC_2.17 eval "{ newest_glibc '$1/lib/libuctrace.so'; echo GLIBC_2.17; } | sort -V | tail -n 1"
  for system in glibc-2.17 glibc-2.28; do
    mount --bind "$1" $system/opt
    for folder in dev proc; do mount --rbind /$folder $system/$folder; done
  done
  in_system() { env -i HOME=/tmp /usr/sbin/chroot "$@"; }
  refused "SIGSEGV" in_system glibc-2.28 /opt/bin/uctrace-ctl run -- /bin/crashing
  in_system glibc-2.28 /opt/bin/uctrace-ctl diagnose >old.verdict
  expect "" grep -q "^Crash.*$crash_line" old.verdict
  in_system glibc-2.28 /opt/bin/uctrace-ctl bundle -o /tmp/job.tar.gz >/dev/null
  expect "" test -s glibc-2.28/tmp/job.tar.gz
  # The daemon is outside, as it is for a container.
  refused SIGSEGV env -u UCTRACE_SOCKET uctrace-ctl run --work-path oldest -- \
    sh -c 'LD_PRELOAD=/opt/lib/libuctrace.so exec /usr/sbin/chroot glibc-2.17 /bin/crashing'
  expect 7 eval "uctrace-ctl stats oldest --format json | jq '.points[0].mean'"
}

# check_apptainer PREFIX APPTAINER: the image is this machine's /usr.
check_apptainer() {
  mkdir -p image/{etc,dev,proc,sys,tmp,usr,var/tmp,home} visible
  cp -P /{bin,lib,lib64,sbin} /etc/{passwd,group} image
  mv image/{passwd,group} image/etc
  cp -a /etc/{alternatives,ld.so.cache} image/etc
  mount --bind "$1" visible # Apptainer cannot bind a name with a space.
  local ctl=$PWD/visible/bin/uctrace-ctl
  local enter=("${as_user[@]}" env "PATH=$2/bin:$PATH" "$ctl" run -- apptainer -q exec
    --bind "/usr,$PWD" --pwd "$PWD")
  examined() {
    "${enter[@]}" "$@" image "$ctl" doctor --mpi none --format json 2>/dev/null |
      jq -r '.checks[] | select(.name == "container") | .status + ": " + .message'
  }
  local -x UCTRACE_WORK_PATH=$PWD/work/container
  unset UCTRACE_SOCKET
  expect "ok: it has the agent and a daemon" eval 'examined || true'
  expect "broken: LD_PRELOAD does not name the agent in here, so nothing is recorded" \
    eval 'examined --cleanenv || true'
  local in_job=("${enter[@]:0:${#enter[@]}-7}" mpirun.openmpi -np 2 "${enter[@]: -7}" image)
  refused "Segmentation fault" "${in_job[@]}" ./gated crash
  expect "$(verdict_for crash)" eval "uctrace-ctl diagnose --format json | verdict"
  export UCTRACE_SOCKET=$PWD/socket
}
