# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#: ./run test-debug [--build-only]
#:     Runs every kselftest on a kernel with KASAN, UBSAN, lockdep, kmemleak and
#:     fault injection. The first run builds that kernel, and with --build-only does
#:     no more. Any report is a failure.

if [ "$*" = --build-only ]; then
	need_compiler
	kernel_dir debug >/dev/null
	exit
fi
[ $# = 0 ] || die "usage: $(usage "$COMMAND" | sed -n 1p)"
KSRC=$(kernel_source)
export KSRC
build_selftests
say "kselftests on the debug kernel"
debug_kselftests
summary
