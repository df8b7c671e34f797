# shellcheck shell=bash
# Jobs of `gated` in the container, each with a name, and what the service makes of them.

declare -A owner mode launcher id

# as USER COMMAND...
as() { HOME=/home/$1 setpriv --reuid "$1" --regid "$1" --init-groups "${@:2}"; }

unit() { systemctl show --value --property "$1" "${2:-uctraced.service}"; }

# query USER FILTER ARGUMENT...: asks uctrace-ctl.
query() { as "$1" uctrace-ctl "${@:3}" --format json | jq -rc "$2"; }

watched() {
  query "${owner[$1]}" "[.processes[] | select(.job == \"${id[$1]}\" and .daemon == \"/run/uctrace/uctraced.sock\")] | length" ps
}

# launch NAME USER MODE WAY: WAY is preload, run, profile or own-shm.
launch() {
  local name=$1 user=$2 folder=/home/$2/$1 job=(mpirun -np 2 /opt/tests/gated "$3")
  owner[$name]=$user mode[$name]=$3
  as "$user" mkdir "$folder"
  (
    cd "$folder" || exit
    case $4 in
      preload) as "$user" env LD_PRELOAD=/usr/lib/libuctrace.so "${job[@]}" ;;
      run) as "$user" uctrace-ctl run -- "${job[@]}" ;;
      profile) as "$user" sh -lc '"$@"' sh "${job[@]}" ;;
      own-shm)
        export -f as
        unshare --mount bash -c 'mount -t tmpfs tmpfs /dev/shm && as "$@"' bash "$user" \
          env LD_PRELOAD=/usr/lib/libuctrace.so "${job[@]}"
        ;;
    esac
  ) >"$folder/output" 2>&1 &
  launcher[$name]=$!
  await "" test -s "$folder/pid"
  local own
  own=".processes[] | select(.pid == $(<"$folder/pid"))"
  await 0 query "$user" "$own | .rank" ps
  id[$name]=$(query "$user" "$own | .job" ps)
}

# start NAME USER MODE WAY: also waits until the service watches it.
start() {
  launch "$@"
  await 2 watched "$1"
}

# finish NAME: lets it end, as it would have without uctrace.
finish() {
  local status=0 expected=0 folder=/home/${owner[$1]}/$1
  touch "$folder/go"
  wait "${launcher[$1]}" || status=$?
  [[ ${mode[$1]} != crash ]] || expected=139
  ((status == expected)) || failed "job $1 ended with $status: $(<"$folder/output")"
}

diagnosis() { as "${owner[$1]}" uctrace-ctl diagnose --job "${id[$1]}" --format json | verdict; }

# judge NAME: each rank has exactly one last dump, which holds its history, and the verdict is right.
judge() {
  local user=${owner[$1]}
  await "[0,1]" query "$user" \
    "[.jobs[] | select(.id == \"${id[$1]}\") | .dumps[] | select(.kind != \"schedule\") | .rank] | sort" list
  expect "$(verdict_for "${mode[$1]}")" diagnosis "$1"
  expect '[[0,"mpi"],[0,"ucp"],[0,"uct"],[1,"mpi"],[1,"ucp"],[1,"uct"]]' query "$user" \
    '[.events[] | [.rank, .layer]] | unique' events --job "${id[$1]}"
}

# stored COUNT: systemd holds the descriptors of this many processes.
stored() { await $(($1 * 3)) unit NFileDescriptorStore; }

# replaced PID: another daemon has taken over from this one.
replaced() {
  await "" test ! -e "/proc/$1"
  await running unit SubState
}
