#!/bin/bash
# Usage: with-systems.sh PYTHON COMMAND...
# Runs COMMAND beside Apptainer, a Podman service and a one-node Slurm with two pretend GPUs. They live in namespaces
# that have only loopback and a firewall of their own, and end with the command. Their programs are kept in .cache/hpc.
set -euo pipefail
((EUID == 0)) || exec sudo --preserve-env env "PATH=$PATH" "$0" "$@"
programs=$(cd "$(dirname "$0")/../../.." && pwd)/.cache/hpc

install() {
    mkdir -p "$programs"/{debs/partial,debian/usr}
    XDG_CACHE_HOME=$programs "$1" - "$programs" <<'PYTHON'
import sys
from pathlib import Path
from deadheat.engines.runtimes.conda import CondaEnvironment

for name, version in [("apptainer", "1.4.5"), ("podman", "5.8.2")]:
    environment, link = CondaEnvironment([f"{name} =={version}"]), Path(sys.argv[1], name)
    environment.provide(print)
    link.unlink(missing_ok=True)
    link.symlink_to(environment.prefix)
PYTHON
    # Unpacked and not installed, since installing would start their services on this machine.
    apt-get update -qq
    apt-get install -qq --download-only --reinstall --no-install-recommends -o "Dir::Cache::archives=$programs/debs" \
        slurmctld slurmd slurm-client munge aardvark-dns busybox-static >/dev/null
    for package in "$programs"/debs/*.deb; do dpkg -x "$package" "$programs/debian"; done
    touch "$programs/.installed"
}

enter() {
    mount -t tmpfs none /run
    mount -t tmpfs none /dev/shm
    mkdir -p /run/usr/{bin,sbin}
    for daemon in "$programs"/debian/usr/sbin/*-wlm; do ln -s "$daemon" "/run/usr/sbin/$(basename "$daemon" -wlm)"; done
    cp "$(find "$programs/debian" -path '*/bin/busybox')" /run/usr/bin
    mount -t overlay overlay -o "lowerdir=/run/usr:$programs/debian/usr:/usr" /usr
    hostname localhost
    ip link set lo up
    ip address add 127.0.0.2/8 dev lo # With only 127.0.0.1, Slurm resolves no address at all.
    mknod /dev/shm/gpu0 c 1 3
    mknod /dev/shm/gpu1 c 1 5
    mkdir /run/bin
    export PATH=/run/bin:$PATH
}

offer_apptainer() { # As an ordinary user, with no capabilities.
    cat >/run/bin/apptainer <<END
#!/bin/sh
PATH=$programs/apptainer/bin:\$PATH exec unshare --map-user=1000 --map-group=1000 apptainer "\$@"
END
    chmod +x /run/bin/apptainer
}

start_slurm() {
    mkdir -p /run/munge /run/slurm/{state,spool}
    mungekey --create --keyfile /run/munge/key
    munged --force --key-file /run/munge/key --log-file /run/munge/log --seed-file /run/munge/seed --pid-file /run/munge/pid
    echo 'Name=gpu File=/dev/shm/gpu[0-1]' >/run/slurm/gres.conf
    echo CgroupPlugin=cgroup/v1 >/run/slurm/cgroup.conf # It uses no cgroups, and the plugin for v2 would need systemd.
    export SLURM_CONF=/run/slurm/slurm.conf
    cat >$SLURM_CONF <<END
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
StateSaveLocation=/run/slurm/state
SlurmdSpoolDir=/run/slurm/spool
ProctrackType=proctrack/linuxproc
TaskPlugin=task/affinity
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
ReturnToService=2
GresTypes=gpu
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=65536 Gres=gpu:2
PartitionName=all Nodes=localhost Default=YES State=UP
END
    slurmctld -D >/run/slurm/slurmctld.log 2>&1 &
    slurmd -D >/run/slurm/slurmd.log 2>&1 &
}

start_podman() { # Its list of CDI devices has the first pretend GPU and lacks the second.
    local home=/run/podman-home
    mkdir -p $home/.config/containers /run/cdi
    cp "$programs/podman/etc/containers/policy.json" $home/.config/containers
    cat >/run/cdi/nvidia.yaml <<END
cdiVersion: 0.5.0
kind: nvidia.com/gpu
devices:
  - name: "0"
    containerEdits: { deviceNodes: [{ path: /dev/nvidia0, hostPath: /dev/shm/gpu0 }] }
END
    cat >$home/containers.conf <<END
[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
helper_binaries_dir = ["$programs/podman/lib/podman", "$programs/podman/libexec/podman", "/usr/lib/podman"]
[network]
firewall_driver = "none"
network_config_dir = "$home/networks"
END
    cat >/run/bin/podman <<END
#!/bin/sh
export HOME=$home CONTAINERS_CONF=$home/containers.conf PATH=$programs/podman/bin:\$PATH
exec podman --root $home/images --runroot $home/run "\$@"
END
    chmod +x /run/bin/podman
    mount --bind /bin/false /usr/bin/dpkg-query # Podman would search it for most of a second at every connection.
    export DEADHEAT_TEST_PODMAN=unix:///run/podman.sock
    podman system service --time 0 $DEADHEAT_TEST_PODMAN >$home/log 2>&1 &
}

if (($$ != 1)); then
    [[ -e $programs/.installed ]] || install "$1"
    exec unshare --pid --fork --kill-child --mount --mount-proc --net --uts bash "$0" "$@"
fi
shift
enter
offer_apptainer
start_slurm
start_podman
until [[ -S /run/podman.sock && $(sinfo --noheader --format %t) == idle ]]; do
    ((SECONDS < 90)) || { tail /run/slurm/*.log /run/podman-home/log; exit 1; }
    sleep 0.5
done
"$@" && exit 0 || exit $? # Not as the last command, which would become process 1 and have to reap the others.
