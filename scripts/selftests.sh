# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# The kselftests in a guest, for "./run test" and the commands that test one kernel.

build_selftests() {
	need_guest
	need 'liburing-dev:<liburing.h>'
	build selftests
}

# The fuzzer is slowest, and finds most, where every access is checked.
# There, 100,000 deaths would take ten minutes.
DEBUG_SETTINGS=(USRCACHE_FUZZ_SECONDS=30 USRCACHE_TEST_DEATHS=5000)

# All of them on the debug kernel, as root. It is so slow that two guests take half each.
debug_kselftests() {
	local half chosen

	module_for "$(kernel_dir debug)" >/dev/null
	for half in 1 2; do
		mapfile -t chosen < <(sed -n "$half~2 s/^/-t\n/p" "$BUILD/kselftest/kselftest-list.txt")
		start_suite "debug root: half $half" guest --kernel debug --numa --timeout 2400 \
			env "${DEBUG_SETTINGS[@]}" /run/usrcache/kselftest/run_kselftest.sh "${chosen[@]}"
	done
	finish_suite "debug root: half 1"
	finish_suite "debug root: half 2"
}

# kselftests KERNEL: all of them, as root and as an ordinary user.
kselftests() {
	local options=(--kernel "$1" --numa --timeout 2400) name=$1 as_user=(--user)
	local runner=(/run/usrcache/kselftest/run_kselftest.sh) kernel

	kernel=$(kernel_dir "$1")
	case $1 in
	debug)
		runner=(env "${DEBUG_SETTINGS[@]}" "${runner[@]}")
		;;
	5.10)
		# Fewer deaths keep CI short. The user's run is judged as on a node with no RDMA.
		runner=(env USRCACHE_TEST_DEATHS=5000 "${runner[@]}")
		as_user+=(env USRCACHE_TEST_DEVICE=pipe)
		;;
	esac
	# selftests/expected-skips knows a folder's kernel by the numbers of its release.
	[ ! -e "$1/vmlinuz" ] || name=$(grep -oE '^[0-9]+\.[0-9]+' "$kernel/release")
	module_for "$kernel" >/dev/null
	# Most tests keep only one processor busy.
	start_suite "$name root" guest "${options[@]}" "${runner[@]}"
	start_suite "$name user" guest "${options[@]}" "${as_user[@]}" "${runner[@]}"
	finish_suite "$name root"
	finish_suite "$name user"
}
