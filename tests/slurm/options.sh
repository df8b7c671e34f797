# shellcheck shell=bash disable=SC2154
# The parts of a Slurm cluster that not every machine can have. cluster.sh comes first.

cgroups=

make_cgroups() {
  local node
  mkdir "$site/freezer" /sys/fs/cgroup/freezer
  mount -t cgroup -o freezer freezer "$site/freezer"
  cgroups=$(mktemp -d "$site/freezer/uctrace-test-XXXXXX")
  for node in "${!holder[@]}"; do
    mkdir "$cgroups/$node"
    on "$node" mount -t cgroup -o freezer freezer "$site/freezer"
    on "$node" mount --bind "$cgroups/$node" /sys/fs/cgroup/freezer
  done
}

remove_cgroups() { [[ -z $cgroups ]] || find "$cgroups" -depth -type d -delete; }

start_accounting() {
  mkdir "$site/database"
  mariadbd --no-defaults --user=root "--datadir=$site/database" --skip-grant-tables \
    --bind-address=127.0.0.1 "--socket=$site/database.sock" 2>>"$site/log/database" &
  await "" test -S "$site/database.sock"
  printf '%s\n' DbdHost=login SlurmUser=root StorageType=accounting_storage/mysql \
    StorageHost=127.0.0.1 "PidFile=$site/slurmdbd.pid" "LogFile=$site/log/slurmdbd" |
    install -m 600 /dev/stdin /etc/slurm/slurmdbd.conf
  slurmdbd
  await 1 grep -c "slurmdbd version .* started" "$site/log/slurmdbd"
}
