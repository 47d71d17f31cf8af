# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash disable=SC2034,SC2153
# The stock runtimes, set up for the guest's soft-RoCE. None of it touches their caches.
#
# OPENMPI, MPICH, MVAPICH and OLDER_UCX name conda-forge's prefixes: see packages.sh.
# Each use_NAME sets MPIRUN, which is empty outside MPI; SENDER, the program that suits the
# runtime; and CACHES, a pattern for the caches that a report must name.

PROGRAMS=/run/usrcache/runtimes
USRCACHE=/run/usrcache/bin/usrcache
TRACING=/sys/kernel/tracing

export UCX_TLS=rc_v,ud_v UCX_NET_DEVICES=rxe0:1 UCX_IB_GID_INDEX=1 UCX_UD_VERBS_ETH_DGID_CHECK=n
# Messages are small, since soft-RoCE is slow, and must be registered all the same.
export UCX_RNDV_THRESH=8k UCX_RNDV_SCHEME=get_zcopy
# The default queues are too large for soft-RoCE.
export FI_PROVIDER=verbs,ofi_rxm FI_UNIVERSE_SIZE=4 FI_OFI_RXM_BUFFER_SIZE=1024
export FI_OFI_RXM_{,MSG_}{RX,TX}_SIZE=32
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_mpi_yield_when_idle=1
export OMPI_MCA_btl=self OMPI_MCA_osc=sm OMPI_MCA_coll=basic,libnbc,self

# libfabric would search kallsyms for GPU support, which takes seconds under emulation.
busybox mount --bind /dev/null /proc/kallsyms
# UCX takes huge pages for its pools, and must leave some.
echo 200 >/proc/sys/vm/nr_hugepages
# The launchers need a name for the node.
busybox hostname localhost

# Has the kernel count each registration, whatever library asks for it, and each watch.
echo 'p:registration ib_umem_get' >$TRACING/kprobe_events
echo hist:keys=common_pid | tee $TRACING/events/{kprobes/registration,usrcache/usrcache_watch}/trigger >/dev/null
trap stop_counting EXIT

# The kernel warns if a module is unloaded while one of its events has a histogram.
stop_counting() {
	echo '!hist:keys=common_pid' |
		tee -a $TRACING/events/{kprobes/registration,usrcache/usrcache_watch}/trigger >/dev/null
	trap - EXIT
}

all_registrations() { awk '{ print $2 }' $TRACING/kprobe_profile; }
watches_made() { awk '$1 == "Hits:" { print $2 }' $TRACING/events/usrcache/usrcache_watch/hist; }

use_libraries() { export LD_LIBRARY_PATH=$1/lib; }

use_ucx_1_13() {
	MPIRUN=() SENDER=$PROGRAMS/ucx CACHES='UCX 1.13.*'
	# This version calls ibv_fork_init(), after which libibverbs must be told of huge pages.
	export RDMAV_HUGEPAGES_SAFE=1
}

use_ucx_1_19() { use_libraries "$OLDER_UCX"; MPIRUN=() SENDER=$PROGRAMS/ucx CACHES='UCX 1.19.*'; }
use_ucx_1_22() { use_libraries "$OPENMPI"; MPIRUN=() SENDER=$PROGRAMS/ucx CACHES='UCX 1.2[2-9].*'; }
use_libfabric_1_17() { MPIRUN=() SENDER=$PROGRAMS/libfabric CACHES='libfabric 1.17'; }

use_libfabric_2() {
	use_libfabric_1_17
	use_libraries "$OPENMPI"
	CACHES='libfabric 2.*'
	# libfabric 2.6 closes a connection and then handles its unread messages, so a late flow-control
	# credit crashes MPI_Finalize. With a shared receive queue there are no credits.
	export FI_OFI_RXM_USE_SRX=1
}

# open_mpi MPIRUN OPTION...
open_mpi() {
	MPIRUN=("$1" --oversubscribe --bind-to none -n 2 "${@:2}")
	SENDER=$PROGRAMS/openmpi
}

OVER_UCX=(--mca pml ucx --mca opal_common_ucx_tls any --mca opal_common_ucx_devices any)
OVER_LIBFABRIC=(--mca pml cm --mca mtl ofi --mca opal_common_ofi_provider_include 'verbs;ofi_rxm')

use_open_mpi_4_over_ucx() { use_ucx_1_13; open_mpi mpirun.openmpi "${OVER_UCX[@]}"; }
use_open_mpi_5_over_ucx() { use_ucx_1_22; open_mpi "$OPENMPI/bin/mpirun" "${OVER_UCX[@]}"; }
use_open_mpi_4_over_libfabric() { use_libfabric_1_17; open_mpi mpirun.openmpi "${OVER_LIBFABRIC[@]}"; }
use_open_mpi_5_over_libfabric() { use_libfabric_2; open_mpi "$OPENMPI/bin/mpirun" "${OVER_LIBFABRIC[@]}"; }

use_open_mpi_4_own_cache() { MPIRUN=() SENDER=$PROGRAMS/grdma CACHES='Open MPI 4.1.*,libfabric 1.17'; }

use_open_mpi_5_own_cache() {
	use_libraries "$OPENMPI"
	open_mpi "$OPENMPI/bin/mpirun" --mca pml ob1 --mca btl self,uct --mca btl_uct_memory_domains rxe0 \
		--mca btl_uct_transports rc_verbs,ud_verbs
	CACHES='Open MPI 5.0.*'
}

# mpich NAME PREFIX NETMOD
mpich() {
	use_libraries "$2"
	MPIRUN=("$2/bin/mpiexec" -disable-auto-cleanup -n 2)
	SENDER=$PROGRAMS/$1
	export MPIR_CVAR_NOLOCAL=1 MPIR_CVAR_CH4_NETMOD=$3
	# On soft-RoCE, MPI_Finalize over UCX hangs in one run of three, with or without usrcache.
	[ "$3" != ucx ] || export SKIP_MPI_FINALIZE=1
}

use_mpich_over_ucx() { use_ucx_1_22; mpich mpich "$MPICH" ucx; }
use_mpich_over_libfabric() { use_libfabric_2; mpich mpich "$MPICH" ofi; FI_PROVIDER='verbs;ofi_rxm'; }
use_mvapich_over_ucx() { mpich mvapich "$MVAPICH" ucx; CACHES='UCX 1.*'; }
