#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# containers.sh [TEST...]
# Runs an MPI job in a container of podman's, and prints TAP. For root in the guest.

# shellcheck source=selftests/site/job.sh
. "$(dirname "$0")/job.sh"

ROOT=/tmp/root
WITH_DEVICE=(--device usrcache/device=all)
LAUNCH=("${MPIRUN[@]}")
MPIRUN=()

# The guest's /etc is the host's, read-only. Links to its files leave room for what was installed.
install_configuration() {
	busybox umount -l /etc
	ln -s /host/etc/* /etc
	rm -f /etc/{cdi,containers}
	cp -R /run/usrcache/site/etc/cdi /etc
	mkdir /etc/containers
	cp "$PODMAN/usr/share/containers/seccomp.json" /etc/containers
}

# In place of an image: the host's /usr, and what the loader, libibverbs and Open MPI need of its /etc.
make_root() {
	mkdir -p $ROOT/{etc,usr}
	ln -s usr/{bin,lib,lib64,sbin} $ROOT
	cp -RH /etc/{ld.so.cache,libibverbs.d,openmpi} $ROOT/etc
}

# container [OPTION...] -- COMMAND...: as an ordinary user, with no capability and the default seccomp filter.
container() {
	local options=()

	while [ "$1" != -- ]; do
		options+=("$1")
		shift
	done
	job "$PODMAN/usr/bin/podman" --root /tmp/podman --storage-driver vfs --cgroup-manager cgroupfs \
		--events-backend none --runtime crun run --rm --pull never --log-driver k8s-file \
		--user 1000 --cap-drop all --network host --ulimit memlock=-1 \
		--device /dev/infiniband --env 'UCX_*' --env 'OMPI_*' --env 'RDMAV_*' --env HOME=/tmp \
		--tmpfs /tmp -v /usr:/usr:ro -v /etc/alternatives:/etc/alternatives:ro \
		-v /run/usrcache:/run/usrcache:ro "${options[@]}" --rootfs $ROOT "${@:2}"
}

GUARDED_JOB=("${LAUNCH[@]}" "$PREFIX/bin/usrcache" run -- "$MPI_STALE")

test_a_job_is_guarded_with_the_device() {
	moves_the_right_bytes container "${WITH_DEVICE[@]}" -- "${GUARDED_JOB[@]}"
}

test_a_job_runs_unguarded_without_it() {
	moves_old_bytes container -- "${GUARDED_JOB[@]}"
	said '.*/dev/usrcache is missing.*unguarded.*'
}

# With another driver gone, the module gets that driver's minor number.
test_the_description_outlasts_a_new_minor_number() {
	local before

	before=$(cat /sys/class/misc/usrcache/dev)
	rmmod usrcache other_driver
	insmod /results/usrcache.ko
	[ "$(cat /sys/class/misc/usrcache/dev)" != "$before" ]
	container "${WITH_DEVICE[@]}" -- "$PREFIX/bin/usrcache" status
	said 'ok *device .*'
}

test_the_engine_refuses_the_device_without_the_module() {
	without_the_module
	if container "${WITH_DEVICE[@]}" -- true; then return 1; fi
	said '.*CDI.*/dev/usrcache.*'
}

install_configuration
make_root
run_cases "$@"
