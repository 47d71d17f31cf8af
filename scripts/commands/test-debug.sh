# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#: ./run test-debug
#:     Runs every kselftest on a kernel with KASAN, UBSAN, lockdep, kmemleak and
#:     fault injection. The first run builds that kernel. Any report is a failure.

[ $# = 0 ] || die "usage: ./run test-debug"
KSRC=$(kernel_source)
export KSRC
build_selftests
say "kselftests on the debug kernel"
kselftests debug
summary
