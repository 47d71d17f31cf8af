# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# What the tests in the guest share: examples/mpi_stale.c on Debian's Open MPI and UCX, judged by its bytes.

# shellcheck source=selftests/runtimes/judge.sh
. "$(dirname "${BASH_SOURCE[0]}")/../runtimes/judge.sh"

# shellcheck disable=SC2034
MPI_STALE=/run/usrcache/examples/mpi_stale

use_open_mpi_4_over_ucx
# Otherwise mpirun explains at length that a run has failed.
export OMPI_MCA_orte_execute_quiet=1

# These two take a command that runs MPI_STALE.
moves_old_bytes() {
	fails_with 1 "$@"
	said 'after munmap() through libc: *the right bytes'
	said 'after a raw system call: *OLD BYTES'
	said 'after a hole punch: *OLD BYTES'
}

moves_the_right_bytes() {
	"$@"
	[ "$(grep -c 'the right bytes$' /tmp/output)" = 3 ]
}

# without_the_module: unloads it until the test ends.
without_the_module() {
	rmmod usrcache
	trap 'insmod /results/usrcache.ko' EXIT
}

# Nothing here counts registrations or watches, and the module cannot be unloaded while they are counted.
stop_counting
