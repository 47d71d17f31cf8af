#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0-only
# Tests "usrcache evidence" in two steps, since parsers start slowly under emulation.
#
#   record PART FOLDER   in a throwaway guest: runs each scene_* function of PART.sh, and
#                        leaves what the command printed in FOLDER
#   judge PART FOLDER    anywhere: runs each test_* function on that, and prints TAP
set -euo pipefail

HERE=$(dirname "$(realpath "$0")")
# shellcheck source=selftests/tool/helpers.sh
. "$HERE/../tool/helpers.sh"

# shellcheck disable=SC2034
EVIDENCE=(/run/usrcache/evidence/installed/usr/local/bin/usrcache evidence)
# shellcheck disable=SC2034
FAULTY=/run/usrcache/evidence/faulty

# says NAME PATTERN: the page matches, with its wrapped lines joined and its columns closed up.
says() { tr -s ' \n' ' ' <"$1.out" | grep -E -- "$2" >/dev/null || { cat "$1.out" "$1.err"; false; }; }

# lacks NAME PATTERN: neither stream matches, in any case.
lacks() { ! grep -iE -- "$2" "$1.out" "$1.err"; }

fits_a_page() { [ "$(wc -l <"$1.out")" -le "$2" ] && [ "$(wc -L <"$1.out")" -le 100 ]; }

case $#:${1:-}:${2:-} in
3:record:user | 3:judge:user)
	# shellcheck source=selftests/evidence/user.sh
	. "$HERE/user.sh"
	;;
3:record:nodes | 3:judge:nodes)
	# shellcheck source=selftests/evidence/nodes.sh
	. "$HERE/nodes.sh"
	;;
*) echo "Usage: $0 record|judge user|nodes FOLDER" >&2; exit 2 ;;
esac

if [ "$1" = judge ]; then
	cd "$3"
	tar -xf records.tar
	run_tests
	exit
fi

set -E
trap 'echo "# a scene failed in ${BASH_SOURCE[0]}, line $LINENO: $BASH_COMMAND"' ERR
cd "$(mktemp -d)"
for scene in $(compgen -A function scene_); do
	"$scene"
	echo "# $scene ended at $SECONDS s"
done
busybox tar -c . | busybox dd of="$3/records.tar" bs=1M iflag=fullblock status=none
