#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# jobs.sh PREFIX [TEST...]: MPI jobs, judged by the module's counters. Prints TAP.
# For root in the guest only: it mounts, and changes ptrace_scope for good.

PREFIX=$1
shift
PROGRAMS=/run/usrcache/mpi
COUNTERS=/sys/class/misc/usrcache
KIB=1024 MIB=$((1024 * 1024))
EVERY_BUFFER=(sizes buffers modes strided)

export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,sm OMPI_MCA_osc=^ucx OMPI_MCA_coll=^ucc
export OMPI_MCA_mpi_yield_when_idle=1 OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1

# Open MPI knows its own path, which the guest may hide, or close to an ordinary user.
expose_prefix() {
	local dir=$PREFIX closed=

	while dir=$(dirname "$dir") && [ "$dir" != / ]; do
		[ ! -e "$dir" ] || setpriv --reuid 1000 test -x "$dir" || closed=$dir
	done
	[ -z "$closed" ] || busybox mount -t tmpfs -o mode=755 open "$closed"
	mkdir -p "$PREFIX"
	busybox mount --bind "/host$PREFIX" "$PREFIX"
}

# Later jobs of this test are an ordinary user's, with this memlock limit.
as_user() {
	LAUNCHER=(prlimit --memlock="$1" setpriv --reuid 1000 --regid 1000 --clear-groups)
}

# job MPIRUN_ARG...
# Sets OUTPUT; READ and WRITTEN, from the module; MESSAGES and BYTES, from the program.
job() {
	local status=0

	READ=$(<$COUNTERS/peer_read_bytes) WRITTEN=$(<$COUNTERS/peer_written_bytes)
	OUTPUT=$("${LAUNCHER[@]}" timeout -k 5 300 "$PREFIX/bin/mpirun" --oversubscribe \
		--bind-to none "$@" 2>&1) || status=$?
	READ=$(($(<$COUNTERS/peer_read_bytes) - READ))
	WRITTEN=$(($(<$COUNTERS/peer_written_bytes) - WRITTEN))
	read -r MESSAGES BYTES <<<"$(sed -n 's/^large //p' <<<"$OUTPUT")"
	echo "$OUTPUT"
	echo "the module read $READ bytes and wrote $WRITTEN"
	return $status
}

# traffic SMSC RANKS LONGEST PART...: an empty SMSC leaves the choice to Open MPI.
traffic() { job ${1:+--mca smsc "$1"} -n "$2" $PROGRAMS/traffic "${@:3}"; }

all_were_read() { ((BYTES > 0 && READ == BYTES && WRITTEN == 0)); }
none_went_through() { ((BYTES > 0 && READ == 0 && WRITTEN == 0)); }
# The first and the last 4 KiB of a message in pieces go through shared memory.
all_went_through() { ((BYTES > 0 && READ + WRITTEN >= BYTES - MESSAGES * 8 * KIB)); }
said_nothing() { [ "$OUTPUT" = "large $MESSAGES $BYTES" ]; }

test_point_to_point() {
	traffic usrcache 2 $((64 * MIB)) "${EVERY_BUFFER[@]}"
	all_were_read
	said_nothing
}

test_threads() {
	traffic usrcache 2 $MIB threads
	all_were_read
}

test_collective() {
	traffic usrcache 3 $((64 * MIB)) collective
	((BYTES > 0 && READ >= BYTES))
}

test_one_sided() {
	traffic usrcache 2 $((64 * MIB)) one-sided
	said_nothing
}

test_keys_open_their_region_alone() {
	job --mca smsc usrcache -n 2 $PROGRAMS/regions
	((READ > 0 && WRITTEN > 0))
}

test_user_point_to_point() {
	as_user $((8 * MIB))
	traffic usrcache 2 $((64 * MIB)) "${EVERY_BUFFER[@]}"
	all_went_through
	((WRITTEN > 0))
	said_nothing
}

test_user_collective_and_one_sided() {
	as_user $((8 * MIB))
	traffic usrcache 2 $((64 * MIB)) collective one-sided
	all_went_through
}

# Pieces cannot be written to the file, and can be written from it.
test_user_disk_file() {
	as_user $((8 * MIB))
	traffic usrcache 2 $((9 * MIB)) files
	((WRITTEN > BYTES / 4 && WRITTEN < BYTES / 2))
}

test_user_with_64_kib_memlock() {
	as_user $((64 * KIB))
	traffic usrcache 2 $((5 * MIB)) "${EVERY_BUFFER[@]}"
	((READ > 0 && READ < BYTES))
}

test_cma_wins_by_default() {
	OMPI_MCA_smsc_base_verbose=10 traffic '' 2 $MIB sizes
	none_went_through
	[[ $OUTPUT == *'usrcache priority='* && $OUTPUT == *'single-copy component: cma'* ]]
}

test_priority_selects_it() {
	OMPI_MCA_smsc_usrcache_priority=50 traffic '' 2 $MIB sizes
	all_were_read
}

test_ranks_that_disagree() {
	local program=("$PROGRAMS/traffic" "$MIB" sizes)

	job -n 1 env OMPI_MCA_smsc_usrcache_priority=50 "${program[@]}" : -n 1 "${program[@]}"
	none_went_through
}

test_quiet_without_the_device() {
	as_user $((8 * MIB))
	trap 'chmod 666 /dev/usrcache' EXIT
	chmod 600 /dev/usrcache
	OMPI_MCA_smsc_usrcache_priority=50 traffic '' 2 $MIB sizes
	none_went_through
	said_nothing
}

# Only a reboot lowers it again, so these come last.
forbid_ptrace() {
	echo 3 >/proc/sys/kernel/yama/ptrace_scope
	as_user $((8 * MIB))
}

# Open MPI does not say so: ask the kernel whether every call gave -EPERM.
test_cma_fails_at_ptrace_scope_3() {
	local tracing=/sys/kernel/tracing

	forbid_ptrace
	echo 1 >$tracing/events/syscalls/sys_exit_process_vm_readv/enable
	traffic cma 2 $MIB sizes
	none_went_through
	[ "$(sed -n 's/.*process_vm_readv -> //p' $tracing/trace | sort -u)" = 0xffffffffffffffff ]
}

test_ptrace_scope_3() {
	forbid_ptrace
	traffic usrcache 2 $((64 * MIB)) "${EVERY_BUFFER[@]}"
	all_went_through
	said_nothing
	traffic usrcache 3 $((5 * MIB)) collective one-sided
	all_went_through
}

# shellcheck disable=SC2046
[ $# -gt 0 ] || set -- $(sed -n 's/^test_\(.*\)() {$/\1/p' "$0")
install -D -t ~/.openmpi/components /run/usrcache/openmpi/mca_smsc_usrcache.so || exit
cd "$USRCACHE_TEST_DIR" && expose_prefix || exit
echo "1..$#"
for name; do
	start=$SECONDS
	(
		set -eE
		trap 'echo "failed: $BASH_COMMAND"' ERR
		"test_$name"
	) 2>&1 | sed 's/^/# /'
	[ "${PIPESTATUS[0]}" = 0 ] || printf 'not '
	echo "ok $((++number)) $name ($((SECONDS - start)) s)"
done
