# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# The kselftests on each stock kernel.

# With nobody to tell the cache, every way to replace pages must show stale bytes.
blind_cache_is_caught() {
	local log=$LOGS/manual.tap ways

	# shellcheck disable=SC2016
	guest --kernel "$1" sh -c '! USRCACHE_TEST_MONITOR=manual "$0"' \
		/run/usrcache/kselftest/usrcache/replace_test >"$log"
	ways=$(sed -n 's/^1\.\.//p' "$log")
	[ "$(grep -c '^not ok' "$log")" = "$ways" ]
	[ "$(grep -c 'stale bytes in 3 of 3 trials' "$log")" = "$ways" ]
}

say "kselftests in guests"
build_selftests
for name in "${STOCK_KERNELS[@]}"; do
	kselftests "$name"
	check "$name MANUAL monitor fails" blind_cache_is_caught "$name"
done
check demo "$TOP/run" demo
