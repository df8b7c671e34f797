# shellcheck shell=bash
# A Slurm cluster on one machine: munged, slurmctld and a slurmd for each node. The caller is root,
# process 1 of new pid, network, mount, UTS and IPC namespaces, and plays the login node. Each node
# has its own name, network, /dev/shm, /tmp, /run/uctrace, /var/log/uctrace, /var/lib and settings.
# /home is shared.

readonly site=/run/site
declare -A holder=()

make_machine() {
  mount -t tmpfs -o mode=755 tmpfs /run
  mkdir -p "$site"/{etc,overlay,state,bin,log} /run/munge /run/uctrace
  mount -t overlay -o "lowerdir=/etc,upperdir=$site/etc,workdir=$site/overlay" overlay /etc
  mount -t tmpfs tmpfs /dev/shm
  mount -t tmpfs -o mode=755 tmpfs /var/log
  rm -rf /etc/uctrace /etc/slurm /etc/hosts
  mkdir /etc/uctrace /etc/slurm /var/log/uctrace
  # Slurm must not touch the machine's cgroups. Its plugin for version 2 would ask systemd for some.
  echo CgroupPlugin=cgroup/v1 >/etc/slurm/cgroup.conf
  mount -t tmpfs tmpfs /sys/fs/cgroup
  hostname login
  ip link set lo up
  ip link add eth0 type bridge
  ip address add 10.0.0.1/24 dev eth0
  ip link set eth0 up
  printf '%s\n' "127.0.0.1 localhost" "10.0.0.1 login" >/etc/hosts
}

# After the last use of the checkout, which may lie in /home or /tmp.
add_users() {
  local name uid=61000
  cd /
  mount -t tmpfs -o mode=755 tmpfs /home
  mount -t tmpfs tmpfs /tmp
  for name; do
    echo "$name:x:$((++uid)):$uid::/home/$name:/bin/sh" >>/etc/passwd
    echo "$name:x:$uid:" >>/etc/group
    install -d -m 700 -o "$uid" -g "$uid" "/home/$name"
  done
}

# as USER COMMAND...
as() {
  setpriv --reuid "$1" --regid "$1" --init-groups env -C "/home/$1" HOME="/home/$1" USER="$1" "${@:2}"
}

# on NODE COMMAND...
on() { nsenter --target "${holder[$1]}" --mount --uts --ipc --net "${@:2}"; }

make_node() {
  # shellcheck disable=SC2016
  unshare --mount --uts --ipc --net sh -ec '
    for folder in /dev/shm /tmp; do mount -t tmpfs tmpfs $folder; done
    for folder in /run/uctrace /var/log/uctrace /var/lib /etc/uctrace /etc/slurm; do
      mount -t tmpfs -o mode=755 tmpfs $folder
    done
    hostname "$0"
    exec sleep infinity' "$1" &
  holder[$1]=$!
  await "$1" on "$1" hostname
  local address=10.0.0.$((10 + ${#holder[@]}))
  echo "$address $1" >>/etc/hosts
  ip link add "to-$1" master eth0 up type veth peer name eth0 netns "${holder[$1]}"
  printf '%s\n' "link set lo up" "address add $address/24 dev eth0" "link set eth0 up" | on "$1" ip -batch -
}

start_munge() {
  mungekey --create --keyfile "$site/munge.key"
  munged --foreground --force --key-file "$site/munge.key" --seed-file "$site/munge.seed" \
    --pid-file "$site/munged.pid" 2>"$site/log/munged" &
  await "" test -S /run/munge/munge.socket.2
}

# start_controller [LINE OF slurm.conf]...
start_controller() {
  printf '%s\n' ClusterName=test SlurmctldHost=login SlurmUser=root DebugFlags=NO_CONF_HASH \
    "StateSaveLocation=$site/state" "SlurmdSpoolDir=$site/spool-%n" "SlurmdPidFile=$site/%n.pid" \
    "SlurmdLogFile=$site/log/slurmd-%n" "SlurmctldLogFile=$site/log/slurmctld" \
    SlurmdParameters=config_overrides SelectType=select/cons_tres SelectTypeParameters=CR_CPU \
    SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0,bf_interval=1 \
    MailProg=/bin/true MessageTimeout=60 BatchStartTimeout=60 \
    "$@" >/etc/slurm/slurm.conf
  slurmctld
}

# start_slurmd NODE [LINE OF ITS slurm.conf]...
start_slurmd() {
  tar -C /etc/slurm -c . | on "$1" tar -C /etc/slurm -x
  printf '%s\n' "${@:2}" | on "$1" tee -a /etc/slurm/slurm.conf >/dev/null
  on "$1" slurmd
}

# submit USER SCRIPT [SBATCH FLAG]...: prints the job's id. It gets one task on each of two nodes.
submit() { as "$1" sbatch --parsable --nodes 2 --ntasks-per-node 1 "${@:3}" --wrap "$2"; }

is_queued() { squeue --noheader --format %i | grep -cE "^$1([_+]|$)" || true; }

# A job is over once all its epilogs are.
await_end() { await 0 is_queued "$1"; }
