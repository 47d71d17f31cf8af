#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# The MPI part of "./run demo". For root in the guest.

# shellcheck source=selftests/runtimes/stacks.sh
. "$(dirname "$0")/stacks.sh"

use_open_mpi_4_over_ucx
# Otherwise mpirun explains at length that the first run has failed.
export OMPI_MCA_orte_execute_quiet=1
PATH=/run/usrcache/bin:/run/usrcache/examples:$PATH
cd /tmp || exit

printf '\n$ mpirun -n 2 mpi_stale\n'
"${MPIRUN[@]}" mpi_stale
printf '\n$ mpirun -n 2 usrcache run --report job -- mpi_stale\n'
"${MPIRUN[@]}" usrcache run --report job -- mpi_stale || exit
printf '\n$ usrcache report job\n'
usrcache report job
