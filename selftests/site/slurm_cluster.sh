# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# Makes the guest a Slurm cluster of one node, with two users. SLURM names Debian's packages,
# unpacked, and KERNEL the guest's kernel.

ALICE=1000 BOB=1001

# overlay FOLDER: makes one of the host's folders writable.
overlay() {
	mkdir -p "/run/overlay$1"/{upper,work}
	busybox mount -t overlay overlay "$1" \
		-o "lowerdir=$1,upperdir=/run/overlay$1/upper,workdir=/run/overlay$1/work"
}

install_slurm() {
	local program

	modprobe -C /dev/null -d "$KERNEL" overlay
	overlay /usr
	overlay /etc
	overlay /var
	cp -R "$SLURM"/usr/{bin,sbin,lib} /usr
	for program in slurmctld slurmd slurmstepd; do
		ln -sf $program-wlm /usr/sbin/$program
	done
	printf '%s\n' root:x:0:0::/tmp:/bin/bash {alice:x:$ALICE:$ALICE,bob:x:$BOB:$BOB}::/tmp:/bin/bash >/etc/passwd
	printf '%s\n' root:x:0: alice:x:$ALICE: bob:x:$BOB: >/etc/group
	echo '127.0.0.1 localhost' >/etc/hosts
}

# Nothing here concerns usrcache, but for the memlock limit, which any RDMA job needs.
configure_slurm() {
	mkdir -p /etc/slurm /run/slurm/{state,spool}
	cat >/etc/slurm/slurm.conf <<-EOF
		ClusterName=guest
		SlurmctldHost=localhost(127.0.0.1)
		SlurmUser=root
		StateSaveLocation=/run/slurm/state
		SlurmdSpoolDir=/run/slurm/spool
		SlurmctldLogFile=/run/slurm/slurmctld.log
		SlurmdLogFile=/run/slurm/slurmd.log
		MailProg=/bin/true
		MessageTimeout=100
		SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
		SlurmdParameters=config_overrides
		ProctrackType=proctrack/cgroup
		TaskPlugin=task/cgroup
		SelectType=select/cons_tres
		SelectTypeParameters=CR_CPU_Memory
		DefMemPerNode=1024
		PropagateResourceLimitsExcept=MEMLOCK
		NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 Sockets=2 RealMemory=3000
		PartitionName=all Nodes=localhost Default=YES
	EOF
	cat >/etc/slurm/cgroup.conf <<-EOF
		CgroupPlugin=cgroup/v2
		IgnoreSystemd=yes
		ConstrainRAMSpace=yes
		ConstrainSwapSpace=yes
		ConstrainDevices=yes
	EOF
	: >/etc/slurm/plugstack.conf
	# systemd would do this. Slurm overlooks the last controller in the list, so pids is there too.
	mkdir /sys/fs/cgroup/system.slice /sys/fs/cgroup/system.slice/slurmd.service
	echo '+cpuset +cpu +memory +pids' | tee /sys/fs/cgroup/{,system.slice/}cgroup.subtree_control >/dev/null
}

# eventually COMMAND...: waits up to two minutes until it succeeds.
eventually() {
	local deadline=$((SECONDS + 120))

	until "$@"; do
		[ $SECONDS -lt $deadline ] || return 1
		sleep 0.3
	done
}

node_is_idle() { [ "$(sinfo -ho %T)" = idle ]; }

start_slurm() {
	mkdir -p /run/munge
	mungekey --create --keyfile /run/slurm/munge.key
	munged --force --key-file /run/slurm/munge.key --log-file /run/slurm/munged.log \
		--seed-file /run/slurm/munged.seed
	slurmctld
	(
		echo $BASHPID >/sys/fs/cgroup/system.slice/slurmd.service/cgroup.procs
		ulimit -l unlimited
		slurmd
	)
	eventually node_is_idle
}
