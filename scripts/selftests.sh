# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# The kselftests in a guest, for "./run test" and "./run test-debug".

build_selftests() {
	need_guest
	need 'liburing-dev:<liburing.h>'
	build selftests
}

# kselftests KERNEL: all of them, as root and as an ordinary user.
kselftests() {
	local options=(--kernel "$1" --numa --timeout 2400)
	local runner=(/run/usrcache/kselftest/run_kselftest.sh)

	# The fuzzer is slowest, and finds most, where every access is checked.
	[ "$1" != debug ] || runner=(env USRCACHE_FUZZ_SECONDS=30 "${runner[@]}")
	kernel_dir "$1" >/dev/null
	suite "$1 root" guest "${options[@]}" "${runner[@]}"
	suite "$1 user" guest "${options[@]}" --user "${runner[@]}"
}
