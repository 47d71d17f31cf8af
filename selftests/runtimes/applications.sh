#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# applications.sh [TEST...]
# Runs whole MPI programs under "usrcache run", and prints TAP. For root in the guest.

HERE=$(dirname "$0")

# shellcheck source=selftests/runtimes/judge.sh
. "$HERE/judge.sh"

test_example() {
	local example=/run/usrcache/examples/mpi_stale

	use_open_mpi_4_over_ucx
	fails_with 1 job $example
	said 'after munmap() through libc: *the right bytes'
	[ "$(grep -c 'OLD BYTES$' /tmp/output)" = 2 ]
	guarded $example
	protected_from 2
	report '[.stale_hits[] | [.rank, .length, .cause]] ==
		[[0, 1048576, "unmapped"], [0, 1048576, "replaced"]]'
}

# lammps RUNNER: prints the energies as it goes, and then how often it registered.
lammps() {
	local before

	before=$(all_registrations)
	"$1" lmp -log none -in "$HERE/melt.lammps" >&2
	sed -n '/^ *Step/,/^Loop time/p' /tmp/output | grep -E '^ *[0-9]'
	echo "$(($(all_registrations) - before)) registrations"
}

same_lammps() {
	local before

	before=$(watches_made)
	lammps job >/tmp/expected
	lammps guarded | tee /tmp/energies
	diff /tmp/expected /tmp/energies
	[ "$(wc -l </tmp/energies)" = 6 ]
	protected_from 0
	(($(watches_made) > before))
}

test_lammps_over_ucx() { use_open_mpi_4_over_ucx; same_lammps; }
test_lammps_over_libfabric() { use_open_mpi_4_over_libfabric; same_lammps; }

test_hpcc() {
	use_open_mpi_4_over_ucx
	cd "$(mktemp -d)" || return
	# A grid of one process by two, and a matrix that suits emulation.
	sed -E 's/^[0-9]+( +Ns)/160\1/; s/^[0-9]+( +Ps)/1\1/' /usr/share/doc/hpcc/examples/_hpccinf.txt \
		>hpccinf.txt
	guarded hpcc
	grep -x Success=1 hpccoutf.txt
	grep -x MPIRandomAccess_Errors=0 hpccoutf.txt
	grep PASSED hpccoutf.txt
	fails_with 1 grep FAILED hpccoutf.txt
	protected_from 0
}

test_mpi4py() {
	use_open_mpi_4_over_ucx
	job /usr/bin/python3 -B "$HERE/pool.py"
	said 'allreduce: right'
	said 'after trimming: wrong'
	guarded /usr/bin/python3 -B "$HERE/pool.py"
	said 'allreduce: right'
	said 'after trimming: right'
	protected_from 2
}

run_cases "$@"
