#!/bin/bash
# SPDX-License-Identifier: MIT
# share_mpi.sh MVAPICH_PREFIX LIBRARY NAME
# Runs share_mpi over that libxpmem, and over CMA too if NAME is "usrcache". For the counting guest.
set -e
MVAPICH=$1

# MVAPICH's own all-reduce would copy through its shared memory, and use neither transport.
export MPIR_CVAR_DEVICE_COLLECTIVES=none

# over TRANSPORT [PRELOAD]: by MVAPICH's own code for one node, and then by that of its UCX.
over() {
	local run=("$MVAPICH/bin/mpiexec" -n 2 -genv LD_PRELOAD "${2:-}" /run/usrcache/bench/share_mpi) xpmem=0

	[ "$1" = cma ] || xpmem=1
	UCX_TLS=self,posix MPIR_CVAR_CH4_XPMEM_ENABLE=$xpmem MPIR_CVAR_CH4_CMA_ENABLE=$((!xpmem)) \
		"${run[@]}" "MVAPICH, two ranks" "$1"
	UCX_TLS=self,posix,$1 MPIR_CVAR_NOLOCAL=1 MPIR_CVAR_CH4_XPMEM_ENABLE=0 \
		"${run[@]}" "MVAPICH over UCX, two ranks" "$1"
}

# The launcher needs a name for the node.
busybox hostname localhost
# The ranks run at real-time priority, which the kernel would pause for 50 ms of each second.
echo -1 >/proc/sys/kernel/sched_rt_runtime_us

over xpmem "$2"
if [ "$3" = usrcache ]; then
	printf 'column\tCMA\n'
	over cma
fi
