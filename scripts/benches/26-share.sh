# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# A peer's first pass over a share, and what the share costs its owner.

# shellcheck source=bench/share.sh
. "$TOP/bench/share.sh"

build "$BUILD"/bench/{share,share_pass}
say "shares, in guest instructions"
# shellcheck disable=SC2016
beside_xpmem '
	/run/usrcache/bench/share_pass "$1"
	/run/usrcache/bench/share "$1"
	[ "$2" != usrcache ] || /run/usrcache/bench/share' | share_tables -v growth=0
