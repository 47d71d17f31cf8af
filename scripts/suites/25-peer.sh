# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Peer tests that want a guest of their own: ptrace_scope 3 lasts until a reboot.

build_selftests
# shellcheck disable=SC2016
suite "large and confined peers" guest sh -ec '
	USRCACHE_TEST_LARGE=1 "$0/peer_test" -t copy_of_more_than_2_gib
	echo 1 >/proc/sys/kernel/yama/ptrace_scope
	setpriv --reuid 65534 "$0/peer_test" -t owner_outlives_its_main_and_exporting_threads
	echo 3 >/proc/sys/kernel/yama/ptrace_scope
	"$0/peer_test" -t siblings_under_yama
	USRCACHE_TEST_LARGE=1 "$0/share_test" -t gigabytes_with_no_memlock \
		-t needs_neither_ptrace_nor_the_owners_pid' /run/usrcache/kselftest/usrcache

# The debug kernel has no KVM. There, as on the others, a test module stands in for it too.
build "$BUILD"/{bin/usrcache,lib/libusrcache-preload.so}
for name in 5.10 "${STOCK_KERNELS[@]}"; do
	start_suite "$name shares beside KVM" guest --kernel "$name" --emulated --numa \
		"$TOP/selftests/peer/kvm.sh" "$(kernel_dir "$name")"
done
for name in 5.10 "${STOCK_KERNELS[@]}"; do
	finish_suite "$name shares beside KVM"
done

build "$BUILD/examples/peer"
check "peer example" guest --user sh -c '/run/usrcache/examples/peer | grep "through the module"'
