#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# lmod.sh [TEST...]
# Runs an MPI job after "module load usrcache", and prints TAP. For root in the guest.

# shellcheck source=selftests/site/job.sh
. "$(dirname "$0")/job.sh"
# shellcheck source=selftests/site/module_systems.sh
. "$(dirname "$0")/module_systems.sh"

use_lmod
export MODULEPATH=$PREFIX/share/modulefiles

test_jobs_are_guarded_until_it_is_unloaded() {
	module load usrcache
	mkdir /tmp/job
	USRCACHE_RUN_REPORT=/tmp/job moves_the_right_bytes job $MPI_STALE
	usrcache report --json /tmp/job | jq -e '.protected and .stale_hits_prevented == 2'
	module unload usrcache
	moves_old_bytes job $MPI_STALE
}

# The job then inherits that environment on a node that has the kernel module.
test_it_can_be_loaded_on_a_login_node() {
	without_the_module
	module load usrcache >/tmp/loading 2>&1
	diff /dev/null /tmp/loading
	moves_old_bytes job $MPI_STALE
	fails_with 1 grep -v '^after ' /tmp/output

	insmod /results/usrcache.ko
	trap - EXIT
	moves_the_right_bytes job $MPI_STALE
}

run_cases "$@"
