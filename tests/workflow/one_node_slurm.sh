# Usage: one_node_slurm.sh FOLDER COMMAND...
# Run under `unshare --net --mount --pid`: the mounts, the ports and the daemons then end with this script, and a
# Slurm that the machine already has is neither seen nor touched.
set -eu
[ $$ = 1 ] || { echo "Refusing to run outside a private namespace." >&2; exit 1; }
folder=$1
shift

# Inside a job the executor clears SLURM_CONF, so the files have to be in the usual place.
mount --bind "$folder/etc" /etc/slurm
mount -t tmpfs -o mode=755 tmpfs /run
ip link set lo up
ip address add 127.0.0.2/8 dev lo # getaddrinfo wants an address besides 127.0.0.1

mungekey --create --keyfile /run/munge.key
munged --key-file /run/munge.key --socket /run/munge.socket --pid-file /run/munge.pid \
    --log-file /run/munge.log --seed-file /run/munge.seed
slurmctld
slurmd
timeout 60 sh -c 'until sinfo --noheader --format %t | grep -qx idle; do sleep 1; done'
"$@"
