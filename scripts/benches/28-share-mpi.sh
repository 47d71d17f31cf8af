# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# A stock MPI's messages on one node, over our libxpmem, over CMA and over a real XPMEM.

# shellcheck source=bench/share.sh
. "$TOP/bench/share.sh"
# shellcheck source=selftests/runtimes/packages.sh
. "$TOP/selftests/runtimes/packages.sh"

MVAPICH=$(conda_package mvapich 4.1)
build MVAPICH_PREFIX="$MVAPICH" "$BUILD/bench/share_mpi"
say "MPI on one node, in guest instructions"
beside_xpmem "$(printf '%q ' "$TOP/bench/share_mpi.sh" "$MVAPICH")"'"$@"' | share_tables -v growth=0
