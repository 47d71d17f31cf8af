#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# MVAPICH=PREFIX mvapich.sh [TEST...]
# Runs stock MVAPICH's OSU benchmarks over our libxpmem, and prints TAP. For the guest.

OSU=$MVAPICH/libexec/osu-micro-benchmarks/mpi
RUN=(/run/usrcache/bin/usrcache run --require --)
MESSAGE=$((1 << 20))

# shellcheck source=selftests/runtimes/cases.sh
. "$(dirname "$0")/cases.sh"

# Two ranks on one node need no adapter, and soft-RoCE is slow to set up.
export UCX_TLS=self,sm

faulted_bytes() { cat /sys/class/misc/usrcache/share_faulted_bytes; }

# osu PROGRAM [OPTION...]: runs it under RUN, and it must pass validation. Sets FAULTED.
osu() {
	local before

	before=$(faulted_bytes)
	timeout -k 5 300 "$MVAPICH/bin/mpiexec" -n 2 "${RUN[@]}" "$OSU/$1" "${@:2}" \
		-c -i 2 -x 1 -m $MESSAGE:$MESSAGE 2>&1 | tee /tmp/osu
	FAULTED=$(($(faulted_bytes) - before))
	echo "peers faulted in $FAULTED bytes of shares"
	grep -Eqi "^$MESSAGE .* Pass(ed)?\$" /tmp/osu
}

# over_shares DIRECTIONS PROGRAM [OPTION...]: a whole message was mapped in each direction.
# UCX's own queues, which are in shares too, come to a small part of one.
over_shares() {
	osu "${@:2}"
	((FAULTED >= $1 * MESSAGE))
}

test_osu_latency() { over_shares 2 pt2pt/osu_latency; }
test_osu_bibw() { over_shares 2 pt2pt/osu_bibw -W 2; }
test_osu_bcast() { over_shares 1 collective/osu_bcast; }
test_osu_alltoall() { over_shares 2 collective/osu_alltoall; }

# MVAPICH's own algorithm would copy most of the bytes through its shared memory.
test_osu_allreduce() { MPIR_CVAR_DEVICE_COLLECTIVES=none over_shares 2 collective/osu_allreduce; }

# A window from MPI_Win_allocate, the default, is in shared memory and needs no XPMEM.
test_osu_acc_latency() { over_shares 1 one-sided/osu_acc_latency -w create; }

# Here the caller of libxpmem is UCX.
test_osu_latency_over_ucx() {
	MPIR_CVAR_NOLOCAL=1 MPIR_CVAR_CH4_XPMEM_ENABLE=0 over_shares 2 pt2pt/osu_latency
}

# MVAPICH then has the libxpmem that came with it, which finds no device.
test_osu_uses_no_share_without_the_launcher() {
	RUN=()
	osu pt2pt/osu_latency
	((FAULTED == 0))
}

run_cases "$@"
