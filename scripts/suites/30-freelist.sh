# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# The free list's examples, which check their own messages, on soft-RoCE.

need_guest
say "free lists on soft-RoCE"
build "$BUILD/examples/freelist" "$BUILD/examples/freelist_huge"
check "freelist examples" guest --user --timeout 300 \
	sh -c '/run/usrcache/examples/freelist && /run/usrcache/examples/freelist_huge'
