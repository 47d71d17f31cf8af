#!/bin/bash
# SPDX-License-Identifier: MIT
# The table of "./run bench send". For root in a counting guest.
set -euo pipefail
shopt -s inherit_errexit

BENCH=/run/usrcache/bench

# shellcheck source=selftests/runtimes/stacks.sh
. "$(dirname "$0")/../selftests/runtimes/stacks.sh"
stop_counting

# row NAME HOW COMMAND...
row() {
	local figures

	figures=$("${@:3}" | tail -n 4 | paste -sd'|')
	echo "| $1 | $2 | ${figures//|/ | } |"
}

# rows STACK PROGRAM
rows() (
	"use_$1"
	# It has libibverbs read /proc at each registration, and there are no huge pages here.
	unset RDMAV_HUGEPAGES_SAFE
	row "$1" alone "$BENCH/send_$2"
	row "$1" guarded "$USRCACHE" run --require -- "$BENCH/send_$2"
	[ "$2" != libfabric ] || row "$1" 'with libusrcache-fabric' $BENCH/send_monitor
)

echo '| Runtime | | A 1 MiB message | A hit | Beside a stale entry | A fresh 64 KiB buffer |'
echo '|---|---|--:|--:|--:|--:|'
rows ucx_1_13 ucx
rows ucx_1_19 ucx
rows ucx_1_22 ucx
rows libfabric_1_17 libfabric
rows libfabric_2 libfabric
rows open_mpi_4_own_cache grdma
