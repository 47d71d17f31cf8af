# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# "usrcache status", for command_test.sh. Each scene puts back what it changes.

PARAMETERS=/sys/module/usrcache/parameters

# record_status NAME [WRAPPER...]
record_status() { record "$1" "${@:2}" "$USRCACHE" status --json; }

# with_setting FILE VALUE COMMAND...
with_setting() {
	local before

	read -r before <"$1"
	echo "$2" >"$1"
	"${@:3}"
	echo "$before" >"$1"
}

# verdict NAME STATUS CHECK RESULT [TEXT OF THE REMEDY]
verdict() {
	exited "$1" "$2"
	json "$1" ".ready == ($2 == 0) and (.checks.$3 | .result == \"$4\" and
		if \"${5:-}\" == \"\" then .remedy == null else .remedy | contains(\"${5:-}\") end)"
}

scene_ready() {
	record_status ready-root prlimit --memlock=unlimited
	record_status ready-user prlimit --memlock=unlimited "${AS_USER[@]}"
	record ready-text prlimit --memlock=unlimited "${AS_USER[@]}" "$USRCACHE" status
}

test_status_of_a_ready_node() {
	local name

	for name in ready-{root,user}; do
		exited "$name" 0
		json "$name" '(.checks | keys_unsorted) == ["module", "device", "interface",
				"memlock", "secure_boot", "ptrace_scope", "rdma", "kernel", "shares",
				"parts"] and
			all(.checks[]; del(.detail) == {result: "ok", remedy: null} and .detail > "")'
		json "$name" "del(.checks) == {ready: true, module_loaded: true,
			module_version: \"$(cut -d ' ' -f 2 version.out)\", interface_version: 4,
			module_lacks: [], memlock_bytes: null, secure_boot: false, ptrace_scope: 0,
			rdma_ports: [{device: \"rxe0\", port: 1, state: \"ACTIVE\",
				link_layer: \"Ethernet\"}]}"
	done
	exited ready-text 0
	[ "$(grep -c '^ok ' ready-text.out)" = 10 ]
	grep 'rxe0 port 1: ACTIVE, Ethernet' ready-text.out
	grep -x 'This node is ready.' ready-text.out
}

scene_device() {
	chmod 600 /dev/usrcache
	record_status closed-root
	record_status closed-user "${AS_USER[@]}"
	chmod 666 /dev/usrcache

	mv /dev/usrcache /dev/usrcache.real
	record_status no-device
	ln -s zero /dev/usrcache
	record_status wrong-device
	mv /dev/usrcache.real /dev/usrcache

	with_setting $PARAMETERS/max_watches 0 record_status no-watches
	hidden /sys record_status no-sysfs
}

test_status_of_a_device_for_root_alone() {
	verdict closed-root 0 device warning 70-usrcache.rules
	verdict closed-user 1 device failure 70-usrcache.rules
	verdict closed-user 1 interface skipped
}

test_status_of_a_device_that_does_not_work() {
	verdict no-device 1 device failure container
	verdict no-device 1 module ok
	verdict wrong-device 1 device failure /sys/class/misc/usrcache/dev
	verdict no-watches 1 device failure max_watches
}

test_status_without_sysfs() {
	verdict no-sysfs 0 module ok
	json no-sysfs '.module_version == null and .interface_version == 4'
	json no-sysfs '.module_lacks == null and .checks.parts.result == "skipped"'
}

scene_memlock() {
	record_status memlock-low prlimit --memlock=65536 "${AS_USER[@]}"
	record_status memlock-high prlimit --memlock=$((1 << 40)) "${AS_USER[@]}"
	record_status memlock-0-user prlimit --memlock=0 "${AS_USER[@]}"
	record_status memlock-0-root prlimit --memlock=0
}

test_status_of_memlock() {
	verdict memlock-low 0 memlock warning LimitMEMLOCK
	json memlock-low '.memlock_bytes == 65536'
	verdict memlock-high 0 memlock ok
	verdict memlock-0-user 1 memlock failure LimitMEMLOCK
	verdict memlock-0-user 1 device ok
	verdict memlock-0-root 0 memlock warning LimitMEMLOCK
}

# status_with_firmware NAME VALUE
status_with_firmware() {
	mkdir -p /sys/firmware/efi/efivars
	printf '\6\0\0\0%b' "\\$2" \
		>/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c
	record_status "$1"
}

status_with_lockdown() {
	echo 'none [integrity] confidentiality' >/sys/kernel/security/lockdown
	record_status lockdown
}

DKMS=/var/lib/dkms/usrcache

# dkms_failed VERSION FIRST_LINE: what DKMS leaves of a build that failed.
dkms_failed() {
	mkdir -p "$DKMS/$1/build"
	printf '%s\n' "$2" 'make: *** Error 2' >"$DKMS/$1/build/make.log"
}

# DKMS 3.0 and DKMS 3.2 begin the log differently. The kernel's release is in both.
status_with_dkms() {
	local kernel

	read -r kernel </proc/sys/kernel/osrelease
	dkms_failed 1.9.0 "DKMS make.log for usrcache-1.9.0 for kernel $kernel (x86_64)"
	record_status "dkms-failed-$1" "${AS_USER[@]}"
	[ "$1" = unloaded ] || return 0

	dkms_failed 1.10.0 "DKMS (dkms-3.2.2) make.log for usrcache/1.10.0 for kernel $kernel (x86_64)"
	record dkms-failed-text "$USRCACHE" status
	dkms_failed 1.10.0 "DKMS make.log for usrcache-1.10.0 for kernel $kernel-rt (x86_64)"
	record_status dkms-unbuilt
	mkdir -p "$DKMS/1.10.0/$kernel/x86_64/module"
	record_status dkms-built
}

status_without_dkms() {
	record_status unloaded
	record unloaded-text "${AS_USER[@]}" "$USRCACHE" status
}

scene_module() {
	hidden /sys/firmware status_with_firmware secure-loaded 1
	hidden /var/lib status_with_dkms loaded
	rmmod usrcache
	hidden /var/lib status_without_dkms
	hidden /var/lib status_with_dkms unloaded
	record_report unloaded
	hidden /sys/firmware status_with_firmware secure-unloaded 1
	hidden /sys/firmware status_with_firmware insecure-unloaded 0
	hidden /sys/kernel/security status_with_lockdown
	insmod /results/usrcache.ko
}

test_status_without_the_module() {
	verdict unloaded 1 module failure 'modprobe usrcache'
	verdict unloaded 1 device skipped
	verdict unloaded 1 kernel skipped
	json unloaded '[.module_loaded, .module_version, .interface_version] == [false, null, null]'
	exited unloaded-text 1
	grep 'modprobe usrcache.*usrcache-dkms.*docs/install.md' unloaded-text.out
	grep -x 'This node is not ready.' unloaded-text.out
}

test_status_names_the_log_of_a_failed_dkms_build() {
	verdict dkms-failed-unloaded 1 module failure 'dkms autoinstall'
	json dkms-failed-unloaded ".checks.module.detail |
		contains(\"DKMS failed\") and endswith(\" $DKMS/1.9.0/build/make.log\")"
	grep "^failure  *module .*DKMS failed.* $DKMS/1.10.0/build/make.log$" dkms-failed-text.out
}

# The module that is loaded still works, but the next boot may find none.
test_status_warns_of_a_failed_dkms_upgrade() {
	verdict dkms-failed-loaded 0 module warning 'dkms autoinstall'
	json dkms-failed-loaded ".checks.module.detail | endswith(\" $DKMS/1.9.0/build/make.log\")"
}

test_status_ignores_the_logs_of_other_kernels_and_older_versions() {
	verdict dkms-unbuilt 1 module failure headers
	json dkms-unbuilt '.checks.module.detail |
		contains("DKMS has not built") and (contains("make.log") | not)'
	verdict dkms-built 1 module failure 'modprobe usrcache'
	json dkms-built '.checks.module.detail == "not loaded"'
}

test_status_of_secure_boot() {
	verdict secure-loaded 0 secure_boot ok
	json secure-loaded .secure_boot
	verdict secure-unloaded 1 secure_boot warning mokutil
	verdict insecure-unloaded 1 secure_boot ok
	verdict lockdown 1 secure_boot warning mokutil
}

status_under_yama() {
	record_status yama
	with_setting $PARAMETERS/peer_access N record_status yama-no-peers
}

scene_ptrace_scope() {
	with_setting /proc/sys/kernel/yama/ptrace_scope 2 status_under_yama
}

test_status_of_ptrace_scope() {
	verdict yama 0 ptrace_scope ok
	json yama '.ptrace_scope == 2'
	verdict yama-no-peers 0 ptrace_scope warning peer_access
}

# status_with_cow NAME: as on a kernel for which the module gives that name.
status_with_cow() {
	mkdir /sys/class/misc/usrcache
	echo "$1" >/sys/class/misc/usrcache/copy_on_write
	record_status "cow-$1"
}

scene_kernel() {
	hidden /sys/class/misc status_with_cow mapcount
	hidden /sys/class/misc status_with_cow refcount
}

test_status_of_an_older_kernel() {
	verdict cow-mapcount 0 kernel ok
	json cow-mapcount '.checks.kernel.detail | contains("checked again")'
	verdict cow-refcount 0 kernel warning 'again after mprotect()'
}

scene_rdma() {
	hidden /sys/class/infiniband record_status no-rdma
	hidden /dev/infiniband record_status no-verbs
	busybox ip link set roce0 down
	record_status port-down
	busybox ip link set roce0 up
}

test_status_never_fails_for_rdma() {
	verdict no-rdma 0 rdma warning driver
	json no-rdma '.rdma_ports == []'
	verdict no-verbs 0 rdma warning ib_uverbs
	verdict port-down 0 rdma warning cable
	json port-down '.rdma_ports[0].state == "DOWN"'
}
