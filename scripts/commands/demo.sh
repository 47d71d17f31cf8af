# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#: ./run demo [--kernel K | --host [DEVICE]]
#:     Sends changing buffers by RDMA with no cache, a blind cache and usrcache.
#:     In a guest; with --host, on this machine's module and RDMA device.

need_compiler
say "building"
build "$BUILD/examples/demo"
if [ "${1:-}" = --host ]; then
	[ -e /dev/usrcache ] || die "the module is not loaded: see docs/install.md, or leave out --host"
	"$BUILD/examples/demo" "${@:2}"
else
	[ $# = 0 ] || [ "$#$1" = 2--kernel ] || die "usage: $(usage "$COMMAND" | sed -n 1p)"
	say "booting a guest with the module and soft-RoCE"
	guest "$@" --user /run/usrcache/examples/demo
fi
