#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# guarded.sh [TEST...]
# Runs stock runtimes with and without "usrcache run", and prints TAP. For root in the guest.

# shellcheck source=selftests/runtimes/judge.sh
. "$(dirname "$0")/judge.sh"

PARAMETERS=/sys/module/usrcache/parameters

# Alone the runtime moves old bytes. Guarded, it makes one more registration for each time that
# it did, and the report counts just those. All else is the same: its hooks in libc, and for
# harmless traffic its registrations and its pinned memory.
compare() {
	local ranks=$((${#MPIRUN[@]} ? 2 : 1)) wrong hits processes

	job "$SENDER" libc patterns replaced
	said 'libc is patched'
	wrong=$(grep -c ': old bytes, 0 registrations$' /tmp/output)
	echo "alone, $wrong of $(grep -c ' bytes, ' /tmp/output) ways gave old bytes"
	sed 's/: old bytes, 0 /: right bytes, 1 /' /tmp/output >/tmp/expected

	hits=$(node_total stale_hits_prevented) processes=$(node_total guarded_processes)
	guarded "$SENDER" libc patterns replaced
	diff /tmp/expected /tmp/output
	fails_with 1 grep 'old bytes' /tmp/output
	protected_from $((ranks * wrong))
	report '.registrations_saved == 0 and ([.stale_hits[].length] | unique) == [65536]'
	[ "$(node_total stale_hits_prevented)" = $((hits + ranks * wrong)) ]
	[ "$(node_total guarded_processes)" -ge $((processes + ranks)) ]
}

test_ucx_1_13() { use_ucx_1_13; compare; }
# With these protocols, messages go through libucp's cache, which lies on the transport's.
test_ucx_1_13_with_two_caches() { use_ucx_1_13; export UCX_PROTO_ENABLE=y; compare; }
test_ucx_1_19() { use_ucx_1_19; compare; }
test_ucx_1_22() { use_ucx_1_22; compare; }
test_libfabric_1_17() { use_libfabric_1_17; compare; }
test_libfabric_2() { use_libfabric_2; compare; }
test_open_mpi_4_over_ucx() { use_open_mpi_4_over_ucx; compare; }
test_open_mpi_4_over_libfabric() { use_open_mpi_4_over_libfabric; compare; }
test_open_mpi_4_own_cache() { use_open_mpi_4_own_cache; compare; }
test_open_mpi_5_over_ucx() { use_open_mpi_5_over_ucx; compare; }
test_open_mpi_5_over_libfabric() { use_open_mpi_5_over_libfabric; compare; }
test_open_mpi_5_own_cache() { use_open_mpi_5_own_cache; compare; }
test_mpich_over_ucx() { use_mpich_over_ucx; compare; }
test_mpich_over_libfabric() { use_mpich_over_libfabric; compare; }
test_mvapich_over_ucx() { use_mvapich_over_ucx; compare; }

lifetimes() {
	guarded "$SENDER" threads contexts fork
	said 'threads: 80 replacements, 0 wrong'
	said 'contexts: 3 replacements, 0 wrong, 2 registrations'
	said 'fork: 1 replacement, 0 wrong'
	protected_from 84
	report '.processes == 1'
}

test_lifetimes_in_ucx_1_13() { use_ucx_1_13; lifetimes; }
test_lifetimes_in_ucx_1_22() { use_ucx_1_22; lifetimes; }
test_lifetimes_in_libfabric_1_17() { use_libfabric_1_17; lifetimes; }
test_lifetimes_in_libfabric_2() { use_libfabric_2; lifetimes; }

# As when a user loads a module file of their own, in a job that the site guards.
test_a_second_copy_stands_aside() {
	local lib=/run/usrcache/lib list

	use_ucx_1_13
	cp $lib/libusrcache-guard.so /tmp
	for list in $lib/libusrcache-{guard,preload}.so:/tmp/libusrcache-guard.so \
		/tmp/libusrcache-guard.so:$lib/libusrcache-preload.so; do
		job bash -c "mkdir $REPORTS; LD_PRELOAD=$list USRCACHE_RUN_REPORT=$REPORTS $SENDER once"
		said 'once: 0 wrong'
		protected_from 1
		report '.processes == 1'
	done
}

test_a_child_is_guarded_too() {
	use_ucx_1_22
	guarded "$SENDER" once child once
	said 'child: 1 replacement, 0 wrong'
	fails_with 1 grep '1 wrong' /tmp/output
	protected_from 3
	report '.processes == 2'
}

test_threads_in_open_mpi_5_own_cache() {
	use_open_mpi_5_own_cache
	guarded "$SENDER" threads
	said 'threads: 80 replacements, 0 wrong'
	protected_from 160
}

# This shows that those scenarios replace pages where the runtime cannot see it.
test_lifetimes_go_wrong_alone() {
	use_libfabric_1_17
	job "$SENDER" threads contexts fork
	fails_with 1 grep ' 0 wrong' /tmp/output
}

test_libraries_that_are_loaded_late() {
	local stack how

	for stack in ucx_1_13 libfabric_1_17; do
		"use_$stack"
		for how in now lazy deep; do
			guarded $PROGRAMS/loader $how "$SENDER.so" -- once
			said 'once: 0 wrong'
			protected_from 1
		done
		guarded $PROGRAMS/loader again "$SENDER.so" -- once
		protected_from 2
	done
}

test_libfabric_keeps_the_monitor_that_was_chosen() {
	use_libfabric_2
	FI_MR_CACHE_MONITOR=userfaultfd guarded "$SENDER" libc once
	said 'libc is intact'
	said 'once: 0 wrong'
	report '.protected == true'
}

# same_output COMMAND...: it prints the same alone and guarded.
same_output() {
	job "$@"
	mv /tmp/output /tmp/expected
	guarded "$@"
	diff /tmp/expected /tmp/output
}

test_buffers_in_rotation_under_a_limit() {
	use_ucx_1_22
	ulimit -l $((256 << 10))
	same_output setpriv --bounding-set -ipc_lock "$SENDER" rotation
	protected_from 0
}

test_pools_are_not_watched() {
	local stack

	for stack in ucx_1_22 libfabric_2; do
		"use_$stack"
		guarded "$SENDER" small
		said 'pools: [1-9][0-9]* registrations, 0 watches, 0 opens'
		protected_from 0
	done
}

test_memory_that_is_only_copied_is_not_watched() {
	use_ucx_1_22
	unset UCX_NET_DEVICES UCX_RNDV_SCHEME
	UCX_TLS=posix,cma guarded "$SENDER" once small
	said 'pools: 0 registrations, 0 watches, 0 opens'
}

test_a_cache_that_is_off_is_not_reported() {
	use_ucx_1_22
	UCX_RCACHE_ENABLE=n guarded "$SENDER" once
	report '.protected == null and .caches == []'
	use_libfabric_2
	FI_MR_CACHE_MONITOR=disabled guarded "$SENDER" once
	report '.protected == null and .caches == []'
}

test_a_cache_that_the_site_turns_on_is_guarded() {
	use_ucx_1_22
	UCX_RCACHE_ENABLE=y guarded "$SENDER" once
	said 'once: 0 wrong'
	protected_from 1
}

test_our_cache_serves_only_a_runtime_that_has_none() {
	use_ucx_1_22
	GUARD+=(--remote=pages)
	guarded "$SENDER" patterns once
	said 'once: 0 wrong'
	protected_from 1
	report '.hits == 0'
	UCX_RCACHE_ENABLE=n guarded "$SENDER" patterns once
	said 'once: 0 wrong'
	report '.hits > 50 and .registrations_saved == 0'
}

test_an_aborted_rendezvous() {
	use_ucx_1_19
	# This UCX crashes when any endpoint on soft-RoCE is closed by force.
	unset "${!UCX_@}"
	export UCX_TLS=tcp UCX_NET_DEVICES=lo
	same_output $PROGRAMS/ucx_abort
	said 'Request canceled'
	UCX_RCACHE_ENABLE=n fails_with 139 job $PROGRAMS/ucx_abort
}

# cannot_guard RUNTIME REASON COMMAND...: the job runs as it would alone, unless --require is given.
cannot_guard() {
	job "${GUARD[@]}" -- "${@:3}"
	said 'once: 1 wrong'
	unprotected "$1" "$2"

	fails_with 125 guarded "${@:3}"
	fails_with 1 grep '^once' /tmp/output
	[ "$(grep -c '^usrcache' /tmp/output)" = 1 ]
	said "usrcache.* --require was given, and the cache of $1.* cannot be guarded: .*$2.*"
}

test_two_copies_of_ucx() {
	use_ucx_1_13
	# As in a Python package, the copy has a name of its own.
	sed 's/libucs\.so\.0/libucs-1.so/' /usr/lib/*/libucs.so.0 >/tmp/libucs-copy.so
	cannot_guard UCX 'two copies' $PROGRAMS/loader now /tmp/libucs-copy.so "$SENDER.so" -- once
}

test_a_module_that_refuses_watches() {
	local stack

	USUAL=$(cat $PARAMETERS/max_watches)
	for stack in UCX:ucx_1_22 libfabric:libfabric_2; do
		"use_${stack#*:}"
		# Only inside the job, since the launcher would notice.
		cannot_guard "${stack%:*}" 'would not watch' bash -c \
			"echo 0 >$PARAMETERS/max_watches; $SENDER once; s=\$?; echo $USUAL >$PARAMETERS/max_watches; exit \$s"
	done
}

test_entries_that_overlap_too_much_are_not_reused() {
	use_ucx_1_22
	USUAL=$(cat $PARAMETERS/max_overlap)
	guarded bash -c "echo 0 >$PARAMETERS/max_overlap; $SENDER once; echo $USUAL >$PARAMETERS/max_overlap"
	said 'once: 0 wrong'
	protected_from 0
}

# The stand-in is a libfabric whose one provider is Slingshot's.
test_a_provider_that_cannot_be_guarded() {
	job "${GUARD[@]}" -- $PROGRAMS/slingshot
	unprotected libfabric provider
	fails_with 125 guarded $PROGRAMS/slingshot
}

test_loading_beside_a_thread_that_makes_caches() {
	use_ucx_1_13
	guarded $PROGRAMS/load_race $PROGRAMS/load_race.so
}

test_a_job_with_no_device() {
	use_ucx_1_22
	cannot_guard UCX 'module could not be used' unshare -m \
		bash -c "busybox mount --bind /dev/null /dev/usrcache && exec $SENDER once"
}

test_a_program_that_closes_our_descriptor() {
	use_libfabric_1_17
	job "${GUARD[@]}" -- "$SENDER" close
	said 'closed: 1 wrong'
	unprotected libfabric 'closed'
	fails_with 125 guarded "$SENDER" close
}

test_a_profiled_program() {
	cd /tmp || return
	use_open_mpi_5_over_ucx
	guarded "$SENDER-pg" once
	said 'once: 0 wrong'
	protected_from 2

	unset LD_LIBRARY_PATH
	use_open_mpi_4_over_ucx
	fails_with 125 guarded "$SENDER-pg" once
	unprotected 'Open MPI' 'built with -pg'
}

test_the_verdict_survives_a_kill() {
	local signal

	use_ucx_1_22
	for signal in TERM KILL; do
		rm -rf $REPORTS
		coproc SLURM_JOB_ID=4242 exec "${GUARD[@]}" -- "$SENDER" once wait
		grep -qm1 '^waiting' <&"${COPROC[0]}"
		"$USRCACHE" ps --json | grep -q '"stale_hits_prevented": *1[,}]'
		kill -$signal $!
		wait $! || true
		protected_from 1
		report '.job == "4242" and .unfinished_processes == 1 and .stale_hits[0].cause == "replaced"'
	done
}

run_cases "$@"
