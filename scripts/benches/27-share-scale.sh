# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Attaching, detaching and releasing, among many attachments and many ranks.

# shellcheck source=bench/share.sh
. "$TOP/bench/share.sh"

build "$BUILD/bench/share_scale"
say "shares on a large node, in guest instructions"
# shellcheck disable=SC2016
beside_xpmem '/run/usrcache/bench/share_scale "$1"' | share_tables -v growth=1
