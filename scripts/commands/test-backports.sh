# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#: ./run test-backports
#:     Runs every kselftest on the kernel in Debian 13's backports. The first run
#:     unpacks it, and its compiler, in the cache.

[ $# = 0 ] || die "usage: ./run test-backports"
KSRC=$(kernel_source)
export KSRC
build_selftests
KERNEL=$(kernel_dir backports)
say "kselftests on $(cat "$KERNEL/release")"
kselftests backports
summary
