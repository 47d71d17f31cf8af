# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#: ./run test-runtimes [TEST...]
#:     Runs stock UCX, libfabric, Open MPI, MPICH and MVAPICH in a guest, with and without
#:     "usrcache run"; applications over them; and verbs programs with and without --cache.
#:     The newer runtimes are conda-forge's. Then runs MVAPICH's OSU benchmarks over our
#:     libxpmem. The tests are the functions named test_* in selftests/runtimes.

# shellcheck source=selftests/runtimes/packages.sh
. "$TOP/selftests/runtimes/packages.sh"
# shellcheck source=scripts/parts.sh
. "$TOP/scripts/parts.sh"

ASKED=("$@")
for name; do
	grep -qF "test_$name()" "$TOP"/selftests/runtimes/*.sh || die "there is no test '$name'"
done

# runtime_suite NAME SCRIPT: runs those of its tests that were asked for, by default all.
runtime_suite() {
	local script=$TOP/selftests/runtimes/$2 name chosen=()

	for name in "${ASKED[@]}"; do
		! grep -qF "test_$name()" "$script" || chosen+=("$name")
	done
	[ ${#ASKED[@]} = 0 ] || [ ${#chosen[@]} -gt 0 ] || return 0
	suite "$1" guest --timeout 2400 env "${STACKS[@]}" RDMA="$RDMA" "$script" "${chosen[@]}"
}

# The guard needs nothing of the module but watches.
guarded_by_watches_alone() {
	build_partial_modules
	guest "${WITH_MODULE[@]}" watches env "${STACKS[@]}" "$TOP/selftests/runtimes/guarded.sh" ucx_1_19
}

prepare_stacks
RDMA=$(rdma_programs)
kernel_dir 6.12 >/dev/null
runtime_suite "guarded runtimes" guarded.sh
if [ ${#ASKED[@]} = 0 ] || [[ " ${ASKED[*]} " == *" ucx_1_19 "* ]]; then
	suite "a runtime guarded by watches alone" guarded_by_watches_alone
fi
runtime_suite "applications under the guard" applications.sh
runtime_suite "verbs programs under --cache" verbs.sh
runtime_suite "MVAPICH over libxpmem" mvapich.sh
summary
