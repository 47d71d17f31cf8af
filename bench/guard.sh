#!/bin/bash
# SPDX-License-Identifier: MIT
# The tables of "./run bench guard". For root in a guest.
set -euo pipefail
shopt -s inherit_errexit

RUNTIMES=$(dirname "$0")/../selftests/runtimes

# shellcheck source=selftests/runtimes/stacks.sh
. "$RUNTIMES/stacks.sh"

# These three take what is to run the program, and print a line for each figure: NAME|VALUE.
traffic() {
	"${MPIRUN[@]}" "$@" "$SENDER" patterns replaced | awk -F '[:,] ' '
		/ pinned$/ { print $1 "|" $2 + 0; print $1 ", kB|" $3 + 0 }
		/ bytes, / { again += $3; wrong += $2 == "old bytes" }
		END { print "after each way to replace pages|" again; print "wrong messages among those|" wrong }'
}

lammps() {
	local before pinned

	# shellcheck disable=SC2016
	{ cat "$RUNTIMES/melt.lammps"; echo 'shell "grep VmPin /proc/$PPID/status"'; } >/tmp/melt
	before=$(all_registrations)
	pinned=$("${MPIRUN[@]}" "$@" lmp -log none -in /tmp/melt | awk '/^VmPin/ { print $2 }' | sort -n | tail -n 1)
	echo "LAMMPS, both ranks|$(($(all_registrations) - before))"
	echo "LAMMPS, kB|$pinned"
}

pools() {
	"$@" "$SENDER" small | awk '/^pools/ { print "pools|" $2; print "watches|" $4 }'
}

# table WORK STACK...
table() {
	local stack

	printf '\n| Registrations, or kB pinned |%s\n|---|%s\n' "$(printf ' %s |' "${@:2}")" \
		"$(printf -- '--:|%.0s' "${@:2}")"
	for stack in "${@:2}"; do
		(
			"use_$stack"
			"$1" env >/tmp/alone
			"$1" "$USRCACHE" run --require -- >/tmp/guarded
			paste -d'|' /tmp/alone /tmp/guarded
		)
	done | awk -F '|' '
		!($1 in row) { names[n++] = $1 }
		{ row[$1] = row[$1] " " $2 " / " $4 " |" }
		END { for (i = 0; i < n; i++) print "| " names[i] " |" row[names[i]] }'
}

table pools ucx_1_{13,22} libfabric_{1_17,2}
table traffic {open_mpi_5,mpich}_over_{ucx,libfabric} open_mpi_5_own_cache
table lammps open_mpi_4_over_{ucx,libfabric}
