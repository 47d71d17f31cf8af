#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# kvm.sh KERNEL_DIR: shares are off while KVM is loaded, unless the admin allows them.
# For root in the guest. Prints TAP.

KERNEL=$1
USRCACHE=/run/usrcache/bin/usrcache
CONSENT=/sys/module/usrcache/parameters/shares_with_kvm

# shellcheck source=selftests/runtimes/cases.sh
. "$(dirname "$0")/../runtimes/cases.sh"

# sharing_is STATE RESULT: sysfs, "status", the launcher and libxpmem agree on it.
sharing_is() {
	local status variables

	status=$($USRCACHE status) variables=$($USRCACHE run --print-env)
	[ "$(</sys/class/misc/usrcache/sharing)" = "$1" ]
	grep -Eq "^$2 +shares " <<<"$status"
	[[ $variables == *libusrcache-guard* ]]
	if [ "$1" = on ]; then [[ $variables == *libxpmem* ]]; else [[ $variables != *libxpmem* ]]; fi
	/run/usrcache/kselftest/usrcache/xpmem_probe_test -t xpmem_is_there_if_shares_are
}

test_off_once_it_is_loaded() {
	sharing_is on ok
	modprobe -d "$KERNEL" kvm_amd
	sharing_is kvm warning
}

test_on_with_consent() {
	echo Y >$CONSENT
	sharing_is on ok
	echo N >$CONSENT
	sharing_is kvm warning
}

test_on_once_it_is_unloaded() {
	rmmod kvm_amd
	sharing_is on ok
}

run_cases off_once_it_is_loaded on_with_consent on_once_it_is_unloaded
