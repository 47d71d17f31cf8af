# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# What needs the module, or root, in "usrcache run", for command_test.sh.

# record_run NAME [WRAPPER...]: the program prints its environment, which begins empty.
record_run() {
	record "$1" "${@:2}" env -i "$USRCACHE" run /usr/bin/env
	record "$1-required" "${@:2}" env -i "$USRCACHE" run --require /usr/bin/env
}

# was_served NAME [XPMEM]: the second is what must follow the guard library, by default our libxpmem.
was_served() {
	exited "$1" 0
	grep -x "LD_PRELOAD=/run/usrcache/lib/libusrcache-guard.so${2-:/run/usrcache/lib/usrcache/xpmem/libxpmem.so.0}" \
		"$1.out"
	[ ! -s "$1.err" ]
}

# ran_as_it_is NAME REASON: and --require refused to.
ran_as_it_is() {
	exited "$1" 0
	[ ! -s "$1.out" ]
	said "$1" "$2.* runs unguarded"
	exited "$1-required" 125
	[ -s "$1-required.err" ]
}

scene_run_job() {
	local reuser=(/run/usrcache/tool/publisher reuser exit)

	record job-line "$USRCACHE" run --cache --stats --report job "${reuser[@]}"
	"$USRCACHE" run --cache --require --report job "${reuser[@]}"
	record job "$USRCACHE" report job --json
	record opens /run/usrcache/tool/opens-device "$USRCACHE" run --stats --report idle true
	record opens-required /run/usrcache/tool/opens-device "$USRCACHE" run --require true
}

test_run_and_report_of_a_job() {
	said job-line 'hits=9 misses=1 '
	exited job 0
	json job '[.processes, .hits, .misses, .registrations, .peak_pinned_bytes] ==
		[2, 18, 2, 2, 2 * 4096] and .registering_ns > .largest.registering_ns'
}

scene_run_programs() {
	local sanitized=(/run/usrcache/tool/publisher-asan tidy exit)

	record sanitized "$USRCACHE" run "${sanitized[@]}"
	record sanitized-cache "$USRCACHE" run --cache --stats "${sanitized[@]}"
	record sharer-line "$USRCACHE" run --stats --report shared /run/usrcache/tool/publisher sharer exit
	record shared "$USRCACHE" report shared --json
	record adapter env -i "$USRCACHE" run --print-env
}

test_run_a_sanitized_program_that_registers() {
	exited sanitized 0
	exited sanitized-cache 0
	said sanitized-cache 'hits=9 misses=1 '
}

test_run_reports_the_use_of_libxpmem() {
	said sharer-line 'publisher: xpmem_segments=1 xpmem_attachments=2$'
	json shared '[.xpmem_segments, .xpmem_attachments, .note] == [1, 2, null]'
}

test_run_sets_no_variable_of_a_runtime_beside_an_adapter() {
	[ "$(cut -d = -f 1 adapter.out)" = 'export LD_PRELOAD' ]
}

test_run_opens_no_device_unless_required() {
	[ "$(<opens.out) $(<opens-required.out)" = 'no yes' ]
}

scene_run_readiness() {
	record_run run-user "${AS_USER[@]}"
	hidden /sys record_run run-no-sysfs
	echo N >/sys/module/usrcache/parameters/peer_access
	record_run run-no-shares
	echo Y >/sys/module/usrcache/parameters/peer_access
	busybox mknod /dev/xpmem c 10 250
	record_run run-real-xpmem
	ln -sf usrcache /dev/xpmem
	record_run run-linked-xpmem
	rm /dev/xpmem
	chmod 600 /dev/usrcache
	record_run run-closed "${AS_USER[@]}"
	chmod 666 /dev/usrcache
	record run-no-memlock prlimit --memlock=0 "${AS_USER[@]}" "$USRCACHE" run --require true

	mv /dev/usrcache /dev/usrcache.real
	ln -s zero /dev/usrcache
	record_run run-wrong-device
	mv /dev/usrcache.real /dev/usrcache

	cp -a /dev/usrcache /dev/usrcache.stale
	rmmod usrcache
	record_run run-unloaded
	record run-unloaded-print "$USRCACHE" run --cache --print-env
	record run-unloaded-stats env -i "$USRCACHE" run --cache --stats /usr/bin/printenv LD_PRELOAD
	record run-unloaded-report "$USRCACHE" run --report unguarded true
	record run-unloaded-prolog "$USRCACHE" run --report unguarded --print-env
	USRCACHE_RUN_REQUIRE=yes record run-unloaded-variable "$USRCACHE" run --stats echo ran
	record run-unloaded-limit prlimit --fsize=0 "$USRCACHE" run false
	mv /dev/usrcache.stale /dev/usrcache
	record_run run-stale-device
	rm /dev/usrcache
	insmod /results/usrcache.ko
}

test_run_on_a_ready_node() {
	local name

	for name in run-user{,-required}; do
		was_served "$name"
	done
}

# A real XPMEM may be there, and must not be displaced by one that cannot work.
test_run_leaves_libxpmem_alone_without_shares() {
	local name

	for name in run-{no-sysfs,no-shares}{,-required}; do
		was_served "$name" ''
	done
}

test_run_leaves_a_real_xpmem_in_place() {
	was_served run-real-xpmem ''
	was_served run-linked-xpmem
}

test_run_without_the_module() {
	ran_as_it_is run-unloaded 'not loaded'
	said run-unloaded-required 'modprobe usrcache'
	ran_as_it_is run-stale-device 'not loaded'

	exited run-unloaded-print 0
	said run-unloaded-print 'nothing to set'
	[ ! -s run-unloaded-print.out ]
	exited run-unloaded-variable 125
	[ ! -s run-unloaded-variable.out ]
	exited run-unloaded-limit 1
}

record_with_old_module() {
	local old=(env LD_PRELOAD=/run/usrcache/tool/old-module.so "$USRCACHE")

	record run-old "${old[@]}" run --cache printenv LD_PRELOAD
	record run-old-required "${old[@]}" run --require true
	record status-old "${old[@]}" status --json
}

# The module of release 1.1.0 has no "parts" file.
scene_run_old_module() { hidden /sys/class/misc/usrcache/ record_with_old_module; }

test_run_and_status_with_too_old_a_module() {
	exited run-old 0
	[ "$(<run-old.out)" = /run/usrcache/tool/old-module.so ]
	said run-old 'too old, so the program runs unguarded'
	exited run-old-required 125
	said run-old-required 'too old.*Upgrade'
	verdict status-old 1 interface failure Upgrade
	json status-old '.interface_version == 2 and .checks.device.result == "skipped"'
}

# Only the library can find the caches that went unguarded.
test_run_reports_even_without_the_module() {
	[ "$(<run-unloaded-stats.out)" = /run/usrcache/lib/libusrcache-guard.so ]
	exited run-unloaded-report 0
	said run-unloaded-report 'not loaded, so the program runs unguarded'
	jq -se 'map([.program, .finished]) == [["true", true]]' unguarded/*
	grep -x 'export LD_PRELOAD=/run/usrcache/lib/libusrcache-guard.so' run-unloaded-prolog.out
}

test_run_with_a_device_that_does_not_work() {
	ran_as_it_is run-closed 'may not open'
	ran_as_it_is run-wrong-device "not the module's device"
	exited run-no-memlock 125
	said run-no-memlock LimitMEMLOCK
}

# record_privileged NAME [WRAPPER...]: the program is /dev/shm/NAME, a copy of env.
record_privileged() {
	record "$1" "${@:2}" env -i "$USRCACHE" run "/dev/shm/$1"
	record "$1-required" "${@:2}" env -i "$USRCACHE" run --require "/dev/shm/$1"
}

scene_run_privileges() {
	install -m 4755 -o 1000 /usr/bin/env /dev/shm/set-uid
	install -m 2755 -g 1000 /usr/bin/env /dev/shm/set-gid
	install /usr/bin/env /dev/shm/capable
	setcap cap_ipc_lock=p /dev/shm/capable

	record_privileged set-uid
	record_privileged set-gid
	record_privileged capable "${AS_USER[@]}"
	record set-uid-stats "$USRCACHE" run --stats --report set-uid /dev/shm/set-uid
	record set-uid-owner "${AS_USER[@]}" "$USRCACHE" run /dev/shm/set-uid
	record set-uid-barred setpriv --no-new-privs "$USRCACHE" run /dev/shm/set-uid
	busybox mount -o remount,nosuid /dev/shm
	record set-uid-nosuid "$USRCACHE" run /dev/shm/set-uid
	busybox mount -o remount,suid /dev/shm
	rm /dev/shm/{set-uid,set-gid,capable}
}

test_run_leaves_a_privileged_program_as_it_is() {
	local name

	for name in set-uid set-gid capable; do
		ran_as_it_is $name 'gains privileges'
	done
	grep 'set-uid: had no cache' set-uid-stats.err
	jq -se 'map(.served) == [false]' set-uid/*
}

test_run_serves_a_set_uid_program_that_gains_nothing() {
	local name

	for name in set-uid-{owner,barred,nosuid}; do
		was_served "$name"
	done
}
