#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0-only
# Tests the usrcache command in two steps, since parsers start slowly under emulation.
#
#   record FOLDER   as root in a throwaway guest: runs each scene_* function, and
#                   leaves what the command printed in FOLDER
#   judge FOLDER    anywhere: runs each test_* function on that, and prints TAP
set -euo pipefail

HERE=$(dirname "$(realpath "$0")")
# shellcheck source=selftests/tool/helpers.sh
. "$HERE/helpers.sh"
# shellcheck source=selftests/tool/status.sh
. "$HERE/status.sh"
# shellcheck source=selftests/tool/ps.sh
. "$HERE/ps.sh"
# shellcheck source=selftests/tool/metrics.sh
. "$HERE/metrics.sh"
# shellcheck source=selftests/tool/run.sh
. "$HERE/run.sh"
# shellcheck source=selftests/tool/published.sh
. "$HERE/published.sh"

USRCACHE=/run/usrcache/bin/usrcache
COMMANDS=(status ps metrics)
# Under emulation setpriv takes twice as long, looking the numbers up as names.
AS_USER=(chroot --userspec=+1000:+1000 --groups= --skip-chdir /)

# hidden FOLDER COMMAND...: runs it while the folder is empty and writable.
hidden() {
	busybox mount -t tmpfs empty "$1"
	"${@:2}"
	busybox umount "$1"
}

scene_command_lines() {
	local command

	for command in "${COMMANDS[@]}"; do
		record "$command-help" $USRCACHE "$command" --help
		record "$command-option" $USRCACHE "$command" --fast
		record "$command-argument" $USRCACHE "$command" 1
	done
	record metrics-json $USRCACHE metrics --json
	record help $USRCACHE --help
	record version $USRCACHE --version
	ln -s /dev/full full.out
	record full $USRCACHE status
	rm full.out
}

test_help_and_version() {
	local command

	exited version 0
	grep -Ex 'usrcache [0-9.]+' version.out
	for command in "${COMMANDS[@]}"; do
		grep "^  $command " help.out
		exited "$command-help" 0
		grep "^Usage: usrcache $command" "$command-help.out"
	done
}

test_bad_command_lines() {
	local name

	for name in {status,ps,metrics}-{option,argument} metrics-json; do
		exited "$name" 2
		grep -E "'(--fast|--json|1)'" "$name.err"
		[ ! -s "$name.out" ]
	done
}

test_full_disk() {
	exited full 1
	grep 'cannot write' full.err
}

record_all() {
	local scene

	cd "$(mktemp -d)"
	for scene in $(compgen -A function scene_); do
		"$scene"
	done
	# In large writes, because each one to the host is slow.
	busybox tar -c . | busybox dd of="$1/records.tar" bs=1M iflag=fullblock status=none
}

judge_all() {
	cd "$1"
	tar -xf records.tar
	run_tests
}

case $#:${1:-} in
2:record)
	set -E
	trap 'echo "# a scene failed in ${BASH_SOURCE[0]}, line $LINENO: $BASH_COMMAND"' ERR
	record_all "$2"
	;;
2:judge) judge_all "$2" ;;
*) echo "Usage: $0 record|judge FOLDER" >&2; exit 2 ;;
esac
