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
	local runner=(/run/usrcache/kselftest/run_kselftest.sh) kernel

	# The fuzzer is slowest, and finds most, where every access is checked.
	# There, 100,000 deaths would take ten minutes.
	[ "$1" != debug ] ||
		runner=(env USRCACHE_FUZZ_SECONDS=30 USRCACHE_TEST_DEATHS=5000 "${runner[@]}")
	kernel=$(kernel_dir "$1")
	module_for "$kernel" >/dev/null
	# Most tests keep only one processor busy.
	start_suite "$1 root" guest "${options[@]}" "${runner[@]}"
	start_suite "$1 user" guest "${options[@]}" --user "${runner[@]}"
	finish_suite "$1 root"
	finish_suite "$1 user"
}
