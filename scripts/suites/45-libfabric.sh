# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# libfabric's cache on soft-RoCE, under our monitor and under its own; and the example.

# Each process would search kallsyms for GPU support, which takes seconds under emulation.
libfabric_in_guest() {
	# shellcheck disable=SC2016
	guest --timeout 600 sh -c '
		busybox mount --bind /dev/null /proc/kallsyms
		for test in /run/usrcache/libfabric/*_test; do "$test"; done
		echo 1..1
		setpriv --reuid 1000 --regid 1000 --clear-groups /run/usrcache/examples/libfabric &&
			echo "ok 1 the example, as an ordinary user"'
}

need_guest
need 'libfabric-dev:<rdma/fi_ext.h>'
say "libfabric on soft-RoCE"
build libfabric-tests
suite libfabric libfabric_in_guest
