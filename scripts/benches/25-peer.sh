# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Peer reads beside process_vm_readv().

build "$BUILD/bench/peer"
say "peer reads, counted in a guest"
guest --count /run/usrcache/bench/peer count
if [ -e /dev/usrcache ]; then
	say "peer reads, timed on this node"
	"$BUILD/bench/peer"
else
	say "GB/s needs the module loaded on this node"
fi
