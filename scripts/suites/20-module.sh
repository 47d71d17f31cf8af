# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# The kselftests on each stock kernel, and on Debian 11's.

# blind_cache_is_caught KERNEL DEVICE
# With nobody to tell the cache, every way to replace pages must show stale bytes.
blind_cache_is_caught() {
	local log=$LOGS/manual.tap ways

	# shellcheck disable=SC2016
	guest --kernel "$1" env USRCACHE_TEST_DEVICE="$2" sh -c '! USRCACHE_TEST_MONITOR=manual "$0"' \
		/run/usrcache/kselftest/usrcache/replace_test >"$log"
	# Less those that the kernel has no call for.
	ways=$(awk '/^1\.\./ { n += substr($1, 4) } /^ok .*# SKIP/ { n-- } END { print n }' "$log")
	[ "$ways" -gt 0 ]
	[ "$(grep -c '^not ok' "$log")" = "$ways" ]
	[ "$(grep -c 'stale bytes in 4 of 4 trials' "$log")" = "$ways" ]
}

say "kselftests in guests"
build_selftests
for name in "${STOCK_KERNELS[@]}"; do
	kselftests "$name"
	check "$name MANUAL monitor fails" blind_cache_is_caught "$name" verbs
done
kselftests 5.10
check "5.10 MANUAL monitor fails" blind_cache_is_caught 5.10 pipe
check demo "$TOP/run" demo
