# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#: ./run test-arm64 [--build-only]
#:     Cross-builds the module and user space for arm64. Then runs the library's
#:     tests and every kselftest in a guest with 16 KiB pages.

[[ $# = 0 || $* = --build-only ]] || die "usage: $(usage "$COMMAND" | sed -n 1p)"
KSRC=$(kernel_source)
export KSRC
KERNEL=$(kernel_dir arm64)

say "building for $(cat "$KERNEL/release")"
check "arm64 module" module_for "$KERNEL"
check "arm64 user space" build_for "$KERNEL" everything
if [ $# = 0 ] && [ "$FAILED" = 0 ]; then
	need_guest
	say "tests in arm64 guests"
	# shellcheck disable=SC2016
	suite "arm64 library" guest --kernel arm64 --timeout 2400 \
		sh -ec 'for test in /run/usrcache/tests/*_test; do "$test"; done'
	kselftests arm64
fi
summary
