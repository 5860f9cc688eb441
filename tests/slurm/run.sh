#!/usr/bin/env bash
# Starts a real single-node Slurm, runs check.py against it, and stops it. Run it as root.
#
# Needs Debian's slurmctld, slurmd, slurm-client, slurmdbd, munge, mariadb-server-core,
# mariadb-client-core and iproute2. The cluster lives in private network, mount and process
# namespaces: slurmdbd listens on every address, and no daemon can outlive this script.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
python=${PYTHON:-$here/../../.venv/bin/python}

if [ "${1:-}" != --inside ]; then
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    # The executor ignores SIGTERM while it polls.
    timeout -s KILL 1500 unshare --net --mount --uts --pid --fork --mount-proc --kill-child \
        bash "$0" --inside "$scratch" || { tail -n 5 "$scratch"/*.log; exit 1; }
    exit
fi

scratch=$2
chmod 755 "$scratch"
mkdir "$scratch"/{etc,state,spool,database,project}
hostname localhost
ip link set lo up
ip address add 127.0.0.2/8 dev lo # glibc resolves no name while 127.0.0.1 is the only address
mount -t tmpfs tmpfs /run
mkdir /run/munge

cat > "$scratch/etc/slurm.conf" <<CONF
ClusterName=test
SlurmctldHost=localhost
SlurmUser=root
StateSaveLocation=$scratch/state
SlurmdSpoolDir=$scratch/spool
SlurmctldLogFile=$scratch/slurmctld.log
SlurmdLogFile=$scratch/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SlurmdParameters=config_overrides
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=localhost
AccountingStorageTRES=gres/gpu
AccountingStoreFlags=job_comment
GresTypes=gpu
NodeName=localhost CPUs=4 RealMemory=64000 Gres=gpu:2
PartitionName=cpu Nodes=localhost Default=YES
PartitionName=gpu Nodes=localhost
CONF
cat > "$scratch/etc/slurmdbd.conf" <<CONF
DbdHost=localhost
SlurmUser=root
LogFile=$scratch/slurmdbd.log
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StorageUser=root
CONF
chmod 600 "$scratch/etc/slurmdbd.conf"
# Slurm schedules any device file as a GPU, so two null devices stand in.
mknod /run/gpu0 c 1 3
mknod /run/gpu1 c 1 3
echo "Name=gpu File=/run/gpu[0-1] Flags=nvidia_gpu_env" > "$scratch/etc/gres.conf"
mount --bind "$scratch/etc" /etc/slurm # a job's own srun reads only this folder

await() {
    for _ in $(seq 120); do "$@" > /dev/null 2>&1 && return; sleep 0.5; done
    echo "Gave up waiting for: $*" >&2
    return 1
}
node_is_idle() { [ "$(sinfo --noheader --partition cpu --format %T)" = idle ]; }

mungekey --create --keyfile "$scratch/munge.key"
munged --force --key-file "$scratch/munge.key" --log-file "$scratch/munge.log" \
    --seed-file "$scratch/munge.seed" 2> /dev/null
database=(--no-defaults --user=root --datadir="$scratch/database")
mariadb-install-db "${database[@]}" > "$scratch/database.log" 2>&1
mariadbd "${database[@]}" --skip-grant-tables --socket=/run/database.sock \
    >> "$scratch/database.log" 2>&1 &
await mariadb --no-defaults --socket=/run/database.sock --execute "select 1"
slurmdbd
await sacctmgr --immediate add cluster test
slurmctld
slurmd
await node_is_idle

PYTHONPATH="$here/.." "$python" "$here/check.py" "$scratch/project"
