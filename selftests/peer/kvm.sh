#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# kvm.sh KERNEL_DIR: shares work beside KVM, whether it is loaded after a share is made or before.
# For root in an emulated guest. Prints TAP.

KERNEL=$1
USRCACHE=/run/usrcache/bin/usrcache
TESTS=/run/usrcache/kselftest/usrcache

# shellcheck source=selftests/runtimes/cases.sh
. "$(dirname "$0")/../runtimes/cases.sh"

test_loaded_after_the_share() {
	[ ! -e /dev/kvm ]
	USRCACHE_TEST_LOAD_KVM="modprobe -d '$KERNEL' kvm_amd" \
		$TESTS/share_notifier_test -r newcomer.kvm_execed.arrives_during_the_peers_invalidation
}

# sysfs, "status", the launcher and libxpmem must agree.
test_shares_are_still_on() {
	local status variables

	[ -e /dev/kvm ]
	status=$($USRCACHE status) variables=$($USRCACHE run --print-env)
	[ "$(</sys/class/misc/usrcache/sharing)" = on ]
	grep -Eq '^ok +shares ' <<<"$status"
	[[ $variables == *libxpmem* ]]
	$TESTS/xpmem_probe_test -t xpmem_is_there_if_shares_are
}

test_loaded_before_the_share() {
	$TESTS/share_notifier_test -vkvm_forked -vkvm_{execed,self}{,_without_aslr}
}

run_cases loaded_after_the_share shares_are_still_on loaded_before_the_share
