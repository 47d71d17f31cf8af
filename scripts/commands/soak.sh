# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#: ./run soak MINUTES [--kernel K]
#:     Checks RDMA transfers while mappings change, under compaction, KSM, huge
#:     page collapse, swap, NUMA balancing and OOM kills. K is as for "guest".

[[ ${1:-} =~ ^[1-9][0-9]*$ && ($# = 1 || $#${2:-} = 3--kernel) ]] ||
	die "usage: $(usage "$COMMAND" | sed -n 1p)"
need_guest
KSRC=$(kernel_source)
export KSRC
need 'liburing-dev:<liburing.h>'
build "$BUILD/soak/soak"
say "soaking for $1 min"
guest "${@:2}" --numa --timeout $(($1 * 60 + 600)) \
	env USRCACHE_TEST_SEED="${USRCACHE_TEST_SEED:-}" \
	USRCACHE_TEST_MONITOR="${USRCACHE_TEST_MONITOR:-}" /run/usrcache/soak/soak $(($1 * 60))
echo "0 kernel reports"
