#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# guarded.sh [TEST...]
# Runs programs on their own, older glibc, with the libraries that were built for the node's.
# Prints TAP. For root in the guest. GLIBC_2_17 and GLIBC_2_28 name the folders of those libraries.

# shellcheck source=selftests/runtimes/judge.sh
. "$(dirname "$0")/../runtimes/judge.sh"

OLD_PROGRAMS=/run/usrcache/glibc-2.17

# use_glibc FOLDER: sets ON_IT, which runs a program on that glibc and the libraries of UCX 1.19.
use_glibc() {
	ON_IT=("$1/ld-linux-x86-64.so.2" --inhibit-cache --library-path "$1:$OLDER_UCX/lib")
}

# Its glibc has no libpthread and no libdl, and the node's would not load on it.
needs_libc_alone() {
	mkdir -p /tmp/libc
	cp "$1"/{ld-linux-x86-64.so.2,libc.so.6} /tmp/libc
	use_glibc /tmp/libc
	guarded "${ON_IT[@]}" "$1/../usr/bin/getconf" GNU_LIBC_VERSION
	[ "$(</tmp/output)" = "glibc $2" ]
	report '.processes == 1 and .unfinished_processes == 0 and .protected == null'
}

test_a_program_starts_on_2_17() { needs_libc_alone "$GLIBC_2_17" 2.17; }
test_a_program_starts_on_2_28() { needs_libc_alone "$GLIBC_2_28" 2.28; }

# The program has no libpthread until it loads UCX.
is_rescued() {
	local program=("$OLD_PROGRAMS/runtimes/loader" now "$OLD_PROGRAMS/glibc/resend.so" --)

	use_glibc "$1"
	CACHES='UCX 1.19.*'
	job "${ON_IT[@]}" "${program[@]}"
	said 'old bytes'
	guarded "${ON_IT[@]}" "${program[@]}"
	said 'right bytes'
	protected_from 1
}

test_ucx_is_guarded_on_2_17() { is_rescued "$GLIBC_2_17"; }
test_ucx_is_guarded_on_2_28() { is_rescued "$GLIBC_2_28"; }

is_served() {
	use_glibc "$1"
	job "${GUARD[@]}" --require --cache -- "${ON_IT[@]}" $OLD_PROGRAMS/examples/unmodified
	said '.* 0 corrupted'
	report '.hits > 0 and .invalidations > 0'
}

test_the_cache_serves_on_2_17() { is_served "$GLIBC_2_17"; }
test_the_cache_serves_on_2_28() { is_served "$GLIBC_2_28"; }

run_cases "$@"
