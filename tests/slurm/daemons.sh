#!/bin/bash
# The first process of a test cluster's private network, mount and process namespaces.
# usage: daemons.sh FOLDER SYSROOT CGROUP NODE...     (CGROUP is "" where devices are not constrained)
# Prints "ready" and lasts until its input closes; every daemon and job ends with it.
set -eu
folder=$1 sysroot=$2 cgroup=$3
shift 3

# Slurm resolves addresses with AI_ADDRCONFIG, which wants one besides 127.0.0.1.
ip link set lo up
ip address replace 127.0.0.2/8 dev lo

# A private /dev with a node for each of the simulator's files. Major numbers 60 and 61 are
# reserved for local use: a cgroup can tell the nodes apart, and no driver is behind them.
dev=$folder/dev
mkdir "$dev"
mount -t tmpfs -o mode=755 dev "$dev"
mkdir "$dev/nvidia-caps" "$dev/shm"
cp -a /dev/{null,zero,random,urandom,fd,stdin,stdout,stderr} "$dev"
shopt -s nullglob
for file in "$sysroot"/dev/nvidia[0-9]*; do
    mknod -m 666 "$dev/${file##*/}" c 60 "${file##*/nvidia}"
done
for file in "$sysroot"/dev/nvidia-caps/nvidia-cap*; do
    mknod -m 444 "$dev/nvidia-caps/${file##*/}" c 61 "${file##*/nvidia-cap}"
done
mount --bind "$dev" /dev
mount --bind "$dev" "$sysroot/dev"
mount --bind "$sysroot/proc/driver" /proc/driver

# Slurm takes the test's own cgroup for the root of the hierarchy, and stays below it.
if [ -n "$cgroup" ]; then
    mkdir -p "$folder/cgroup/devices"
    mount --bind "$cgroup" "$folder/cgroup/devices"
fi

mungekey --create --keyfile="$folder/munge.key"
munged --force --key-file="$folder/munge.key" --socket="$folder/munge.socket" \
    --pid-file="$folder/munge.pid" --seed-file="$folder/munge.seed" --log-file="$folder/munge.log"
slurmctld -c
until ss -Hltn | grep -q :16817; do sleep 0.02; done
for node; do
    slurmd -N "$node"
done

echo ready
while read -r; do :; done
