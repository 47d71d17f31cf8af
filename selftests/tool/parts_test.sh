#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0-only
# Tests the command and the library on modules with parts left out. For root in a guest. Prints TAP.
set -euo pipefail

# shellcheck source=selftests/tool/helpers.sh
. "$(dirname "$(realpath "$0")")/helpers.sh"

PROGRAMS=/run/usrcache
USRCACHE=$PROGRAMS/bin/usrcache

# record_module NAME: loads NAME.ko, and records what each program makes of it.
record_module() {
	local holder

	rmmod usrcache
	insmod "$PROGRAMS/parts/$1.ko"
	record "$1-files" ls /sys/module/usrcache/parameters /sys/class/misc/usrcache/
	record "$1-status" $USRCACHE status
	record "$1-json" $USRCACHE status --json
	record "$1-run" env -i $USRCACHE run --require /usr/bin/printenv LD_PRELOAD
	record "$1-refusals" $PROGRAMS/tool/refusals
	record "$1-peer" $PROGRAMS/examples/peer

	read -r holder < <(exec $PROGRAMS/tool/holder plain holder)
	record "$1-ps" $USRCACHE ps --json
	record "$1-metrics" $USRCACHE metrics
	while kill -KILL "$holder" 2>/dev/null; do sleep 0.05; done
}

test_status_says_what_is_lacking() {
	grep -E '^ok +parts +lacks shares,' no-shares-status.out
	json no-shares-json '.ready and .module_lacks == ["shares"]'
	grep -E '^ok +parts +lacks grants and shares,' watches-status.out
	json watches-json '.ready and .module_lacks == ["grants", "shares"] and
		(.checks.shares.detail | contains("built"))'
}

test_status_does_not_blame_a_parameter_that_is_not_there() {
	json yama '.checks.ptrace_scope | .result == "warning" and (.remedy | contains("with grants"))'
}

test_a_part_takes_its_parameters_with_it() {
	[ "$(grep -E '^(max_|peer_a|sharing)' no-shares-files.out | xargs)" = \
		'max_grants max_overlap max_watches peer_access peer_any_user' ]
	[ "$(grep -E '^(max_|peer_a|sharing)' watches-files.out | xargs)" = 'max_overlap max_watches' ]
}

# By their numbers in <linux/usrcache.h>.
test_the_ioctls_of_a_missing_part_are_unsupported() {
	grep -x 'rights: 7' no-shares-refusals.out
	grep -x 'unsupported: 7 8 9 10' no-shares-refusals.out
	grep -x 'rights: 0' watches-refusals.out
	grep -x 'unsupported: 3 4 5 6 7 8 9 10 11 12' watches-refusals.out
}

test_the_library_names_the_cause() {
	local call

	grep -x 'export to map: ok' no-shares-refusals.out
	grep '^share: .*built without shares' no-shares-refusals.out
	grep '^share: .*built without shares' watches-refusals.out
	for call in 'kernel transport' 'export to map' map; do
		grep "^$call: .*built without grants" watches-refusals.out
	done
}

test_peers_copy_as_best_they_can() {
	grep 'through the module' no-shares-peer.out
	grep 'through process_vm_readv' watches-peer.out
}

test_run_preloads_the_guard_and_no_libxpmem() {
	grep -x $PROGRAMS/lib/libusrcache-guard.so no-shares-run.out
	grep -x $PROGRAMS/lib/libusrcache-guard.so watches-run.out
}

test_ps_and_metrics_show_watches() {
	local name

	for name in no-shares watches; do
		json $name-ps '[.totals, .processes[0]] | all(.watches == 1 and .grants == 0)'
		grep -x 'usrcache_watches 1' $name-metrics.out
		grep -x 'usrcache_ready 1' $name-metrics.out
	done
}

cd "$(mktemp -d)"
record_module no-shares
record_module watches
echo 1 >/proc/sys/kernel/yama/ptrace_scope
record yama $USRCACHE status --json
run_tests
