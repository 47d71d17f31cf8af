#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# RDMA=PROGRAMS verbs.sh [TEST...]
# Runs stock verbs programs with and without our own cache, and prints TAP. For root in the guest.

REPORTS=/tmp/reports
RUN=(/run/usrcache/bin/usrcache run --remote=exact --require --report "$REPORTS" --)
LIMIT=(timeout -k 5 900)

# shellcheck source=selftests/runtimes/cases.sh
. "$(dirname "$0")/cases.sh"

use_rdma_programs() {
	PATH=$RDMA/usr/bin:$PATH
	export LD_LIBRARY_PATH=$RDMA/usr/lib/$HOSTTYPE-linux-gnu
}

# same_results COMMAND...: it succeeds and prints the same with WRAPPER empty and as our launcher.
same_results() {
	local without with

	WRAPPER=()
	without=$("$@")
	rm -rf $REPORTS
	WRAPPER=("${RUN[@]}")
	with=$("$@")
	echo "$with"
	[ -n "$with" ]
	diff <(echo "$without") <(echo "$with")
	# Its registrations did come to us.
	grep -Eq '"registrations": *[1-9]' $REPORTS/*
}

is_listening() { { ss -Hltn; rdma resource show cm_id; } | grep -q LISTEN; }

# pair FILTER SERVER_ARGS CLIENT_ARGS COMMAND...: prints what the awk FILTER makes of each side.
pair() {
	local command=("${LIMIT[@]}" "${WRAPPER[@]}" "${@:4}") server status=0

	# shellcheck disable=SC2086
	"${command[@]}" $2 >/tmp/server 2>&1 &
	server=$!
	until is_listening || ! kill -0 $server 2>/dev/null; do
		sleep 0.2
	done
	# shellcheck disable=SC2086
	"${command[@]}" $3 >/tmp/client 2>&1 || { status=$?; kill $server; }
	wait $server || status=$?
	[ $status = 0 ] || { cat /tmp/server /tmp/client >&2; return $status; }
	awk "$1" /tmp/server /tmp/client
}

# The rest of a row is times.
test_perftest() {
	local program

	use_rdma_programs
	for program in ib_{write,read,send}_bw ib_atomic_lat; do
		# shellcheck disable=SC2016
		same_results pair '$1 ~ /^[0-9]+$/ { print $1, $2 }' '' 192.0.2.1 "$program" -F -x 1 -n 20
	done
}

# With -c the server says which pages of a message are wrong.
test_ibv_rc_pingpong() {
	use_rdma_programs
	same_results pair '!/address:/ { sub(/ in [0-9.]+ seconds.*/, ""); print }' '' 192.0.2.1 \
		ibv_rc_pingpong -g 1 -e -c -s 65536 -n 20
}

test_rping() {
	use_rdma_programs
	same_results pair '/ping data/' -s -c rping -a 192.0.2.1 -C 10 -V -v
}

# Prints each test's verdict. Many are skipped, because soft-RoCE lacks what they need.
rdma_core_verdicts() {
	PYTHONPATH=$RDMA:$RDMA/tests:$RDMA/usr/lib/python3/dist-packages "${LIMIT[@]}" "${WRAPPER[@]}" \
		/usr/bin/python3 -B "$(dirname "$0")/verdicts.py" \
		tests.test_{mr,pd,shared_pd,relaxed_ordering,fork}
}

test_rdma_core() {
	same_results rdma_core_verdicts | tee /tmp/verdicts
	(($(grep -c ' passed$' /tmp/verdicts) >= 10))
}

run_cases "$@"
