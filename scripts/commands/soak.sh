# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#: ./run soak MINUTES [--kernel K] [--cpus N]
#:     Checks RDMA transfers while mappings change, under compaction, KSM, huge
#:     page collapse, swap, NUMA balancing and OOM kills. Then, for as long again,
#:     compares random programs with and without usrcache. K and N are as for "guest".

[[ ${1:-} =~ ^[1-9][0-9]*$ && $#${2:-}${4:-} =~ ^(1|3--(kernel|cpus)|5--kernel--cpus|5--cpus--kernel)$ ]] ||
	die "usage: $(usage "$COMMAND" | sed -n 1p)"
need_guest
KSRC=$(kernel_source)
export KSRC
need 'liburing-dev:<liburing.h>'
build "$BUILD/soak/soak" differential-test
say "soaking for $1 min"
guest "${@:2}" --numa --timeout $(($1 * 60 + 600)) \
	env USRCACHE_TEST_SEED="${USRCACHE_TEST_SEED:-}" \
	USRCACHE_TEST_MONITOR="${USRCACHE_TEST_MONITOR:-}" /run/usrcache/soak/soak $(($1 * 60))
say "comparing random programs for $1 min, in runs of 2000 steps"
guest "${@:2}" --numa --timeout $(($1 * 60 + 1800)) "$TOP/selftests/differential/compare.sh" \
	/run/usrcache 2000 --for $(($1 * 60)) "${USRCACHE_TEST_SEED:-$RANDOM}"
echo "0 kernel reports"
