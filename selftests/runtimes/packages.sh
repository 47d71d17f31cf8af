# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# The stock runtimes and RDMA programs that run under "usrcache run".

# shellcheck source=selftests/mpi/openmpi.sh
. "$TOP/selftests/mpi/openmpi.sh"

need_runtimes() {
	need_guest
	need_every_library
	need 'libucx-dev:<ucp/api/ucp.h>' 'liburing-dev:<liburing.h>' jq:jq \
		libopenmpi-dev:mpicc openmpi-bin:mpirun lammps:lmp hpcc:hpcc python3-mpi4py:python3
}

# Prints the prefix of conda-forge's Open MPI, which brings its own UCX, libfabric and rdma-core.
conda_runtimes() {
	command -v micromamba >/dev/null || die "put micromamba on PATH"
	OPENMPI_PREFIX='' openmpi_prefix
}

# Installing these would bring in udev and rdma-core's services.
fetch_rdma_programs() {
	need_debian_archive "so do perftest and rdma-core's tests"
	unpack_packages "$1" perftest libpci3 ibverbs-utils rdmacm-utils python3-pyverbs
	mv "$1/usr/share/doc/rdma-core/tests" "$1"
	gunzip "$1"/tests/*.gz
	# It would load every test of rdma-core, which takes long under emulation.
	: >"$1/tests/__init__.py"
	/usr/bin/python3 -m compileall -q "$1/tests" "$1/usr/lib/python3"
}

rdma_programs() {
	need python3:python3 librdmacm1:true
	cached "$CACHE/rdma-programs" fetch_rdma_programs
	echo "$CACHE/rdma-programs"
}

# conda_package NAME VERSION: prints its prefix. MVAPICH's has the OSU benchmarks and a real libxpmem.
conda_package() {
	cached "$CACHE/$1-$2" fetch_conda_package "$1=$2"
	echo "$CACHE/$1-$2/prefix"
}

# Fetches every runtime and builds its sender. Sets STACKS to the variables that stacks.sh needs.
prepare_stacks() {
	local openmpi mpich mvapich ucx

	need_runtimes
	openmpi=$(conda_runtimes)
	mpich=$(conda_package mpich 5.0)
	mvapich=$(conda_package mvapich 4.1)
	ucx=$(conda_package ucx 1.19)
	build MPICH_PREFIX="$mpich" MVAPICH_PREFIX="$mvapich" lib "$BUILD/examples/mpi_stale" \
		"$BUILD"/runtimes/{{ucx,libfabric}{,.so},openmpi{,-pg},grdma,mpich,mvapich} \
		"$BUILD"/runtimes/{loader,load_race{,.so},slingshot,ucx_abort}
	# shellcheck disable=SC2034
	STACKS=(OPENMPI="$openmpi" MPICH="$mpich" MVAPICH="$mvapich" OLDER_UCX="$ucx")
}
