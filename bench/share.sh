# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# For the parts of "./run bench" that count shares beside a real XPMEM, if XPMEM_PREFIX names one.

# beside_xpmem SCRIPT
# Runs the shell script in a counting guest, with our libxpmem as $1 and then with the real one.
# $2 is "usrcache" or "XPMEM". What it prints is for share.awk.
beside_xpmem() {
	local module='' library=''

	if [ -n "${XPMEM_PREFIX:-}" ]; then
		library=$(realpath -e "$XPMEM_PREFIX/lib/libxpmem.so.0")
		module=$(find "$(realpath "$XPMEM_PREFIX")" -name xpmem.ko -print -quit)
		[ -n "$module" ] || die "$XPMEM_PREFIX holds no xpmem.ko"
	fi
	build "$BUILD/lib/usrcache/xpmem/libxpmem.so.0"
	# The guest's own /tmp hides this machine's, which it has under /host.
	# shellcheck disable=SC2016
	guest --count --timeout 1800 env ${SHARE_ROWS:+"SHARE_ROWS=$SHARE_ROWS"} sh -ec '
		count() { printf "column\t%s\n" "$2"; sh -ec "$0" sh "$@"; }
		count /run/usrcache/lib/usrcache/xpmem/libxpmem.so.0 usrcache
		[ -z "$1" ] || { insmod "/host$1"; count "/host$2" XPMEM; }' "$1" "$module" "$library"
}

# share_tables -v growth=0|1
share_tables() { awk "$@" -f "$TOP/bench/share.awk"; }
