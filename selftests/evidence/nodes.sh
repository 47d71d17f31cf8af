# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# Nodes that are set up in other ways. Root changes the guest, and an ordinary user runs the
# command. The scenes run in the order of their numbers, and leave their changes in place.

AS_USER=(chroot --userspec=+1000:+1000 --groups= --skip-chdir /)
USER_NAME=wilhelmina
GUID=0002c90300a1b2c3

# as_user NAME [OPTION...]
as_user() { record "$1" "${AS_USER[@]}" "${EVIDENCE[@]}" "${@:2}"; }

# replace_file PATH TEXT
replace_file() {
	local copy

	copy=$(mktemp -p /run)
	echo "$2" >"$copy"
	chmod 644 "$copy"
	busybox mount --bind "$copy" "$1"
}

# Loading the other providers takes a second each time.
scene_0_one_provider() {
	busybox mount -t tmpfs empty /etc/libibverbs.d
	echo 'driver rxe' >/etc/libibverbs.d/rxe.driver
}

scene_1_launcher() {
	record launched "${AS_USER[@]}" "${EVIDENCE[0]}" run --cache -- \
		env USRCACHE_MONITOR=sometimes "${EVIDENCE[@]}" --only munmap
}

test_the_launcher_and_its_variables_change_nothing() {
	exited launched 0
	lacks launched LD_PRELOAD
}

# The host is named after the end of the kernel's release, which a test cannot change.
scene_2_names() {
	local release

	release=$(uname -r)
	echo "${release##*-}" >host
	echo "${release##*-}.quokka.example" >/proc/sys/kernel/hostname
	replace_file /etc/passwd "$USER_NAME:x:1000:1000::/srv/burrow:/bin/sh"
	replace_file /etc/os-release "PRETTY_NAME=\"Linux of Quokka.Example, by ${USER_NAME^} in /srv/burrow\""
	rdma dev set rxe0 name "${USER_NAME}x$GUID"

	as_user names --only munmap
	as_user names-json --only munmap --json
	as_user names-error --device "/srv/burrow/$USER_NAME@$(<host).quokka.example"
	EVIDENCE_FAULT=no-ipv4 record names-unusable "${AS_USER[@]}" "$FAULTY" --only munmap
	(ulimit -c unlimited && mkdir -m 777 cores && cd cores &&
		EVIDENCE_FAULT=crash record ../names-crash "${AS_USER[@]}" "$FAULTY" --only munmap,export)
	rdma dev set "${USER_NAME}x$GUID" name rxe0
	echo '(none)' >/proc/sys/kernel/hostname
}

test_no_name_or_address_is_printed() {
	local name

	for name in names{,-json,-error,-unusable,-crash}; do
		lacks "$name" "$(<host)|quokka|$USER_NAME|burrow|${GUID:8}|192\.0\.2|fe80"
	done
	exited names 0
	says names 'Linux [0-9][^ ]*-\*\*\* .*Linux of \*\*\*, by \*\*\* in \*\*\* .*adapter \*\*\*x\*\*\*, software'
	json names-json '.facts.adapter == "***x***, software"'
	grep 'there is no adapter' names-error.err
	says names-unusable 'unusable \*\*\*x\*\*\* port 1'
}

test_a_crash_costs_one_row_and_leaves_no_core() {
	exited names-crash 1
	says names-crash 'old/old -/- FAILED \[1\].* export .* passed .*signal 6 .* while making a cache'
	[ -z "$(ls cores)" ]
}

scene_3_two_adapters() {
	local fake=/sys/class/infiniband/rxe1

	ip -batch - <<-EOF
		link add roce1 type dummy
		address add 198.51.100.1/24 dev roce1
		link set roce1 up
	EOF
	rdma link add rxe1 type rxe netdev roce1
	chmod 666 /dev/infiniband/*
	as_user second --only munmap --device rxe1 --port 1 --gid-index 1

	busybox mount -t tmpfs empty $fake
	mkdir -p $fake/device $fake/mlx5_core
	ln -s ../mlx5_core $fake/device/driver
	echo MT4123 >$fake/hca_type
	echo MT_0000000223 >$fake/board_id
	printf 'DRIVER=mlx5_core\nPCI_ID=15B3:101B\nPCI_SLOT_NAME=0000:3b:00.0\n' >$fake/device/uevent
	EVIDENCE_FAULT=hardware record hardware "${AS_USER[@]}" "$FAULTY" --only munmap --json
	busybox umount -l /sys/devices/virtual/infiniband/rxe1
	rdma link delete rxe1
}

test_an_adapter_can_be_chosen() {
	exited second 0
	says second 'adapter rxe1, software driver .* MTU 1024'
}

test_hardware_comes_before_software_and_is_described() {
	exited hardware 0
	json hardware '(.software_adapter | not) and (.facts |
		(.adapter | startswith("rxe1, MT4123, board MT_0000000223, PCI 15B3:101B, vendor 0x2c9 part 4123 (one of 2")) and
		(.driver | startswith("mlx5_core, firmware 20.39.1.2")))'
}

scene_4_low_memlock() {
	(ulimit -l 64 && as_user memlock-64 --json --only munmap,punch,thp)
	(ulimit -l 0 && as_user memlock-0 --only munmap,export)
}

test_a_low_memlock_limit_leaves_out_only_what_it_must() {
	exited memlock-64 0
	json memlock-64 '[.ways[].result] == ["passed", "passed", "not_tried"] and
		(.ways.thp.why | contains("is 64 KiB"))'
	exited memlock-0 3
	says memlock-0 'ulimit -l\) is 0 KiB'
}

scene_5_locked_down() {
	echo 0 >/proc/sys/vm/nr_hugepages
	echo never >/sys/kernel/mm/transparent_hugepage/enabled
	echo 2 >/proc/sys/kernel/io_uring_disabled
	echo 2 >/proc/sys/kernel/yama/ptrace_scope
	as_user locked --only munmap,io-uring,thp,hugetlb,times
	echo 1 >/proc/sys/vm/nr_hugepages
	as_user one-huge-page --only hugetlb

	echo 0 >/sys/module/usrcache/parameters/peer_access
	as_user no-peers --json --only munmap,export,share
}

test_what_a_node_forbids_is_not_counted_as_passed() {
	exited locked 0
	says locked '\[1\] io_uring .*\[2\] .*transparent huge.*\[3\] .*hugetlb.*\[4\] .*Yama'
	says locked 'CMA\)( none \[4\]){3} a read of an export( [0-9.]+){3}'
	says locked 'Ways: 1 passed, 0 wrong, 0 failed, 3 not tried'
	exited one-huge-page 3
	says one-huge-page 'needs two free'
}

test_a_module_that_offers_no_peer_access() {
	exited no-peers 0
	json no-peers '.peers | length == 2 and all(.result == "not_tried" and (.why | contains("peer_access")))'
}

scene_6_missing_parts() {
	rmmod usrcache
	as_user no-module --only munmap,export
	chmod 600 /dev/infiniband/*
	as_user closed-adapter --only munmap
	rm /etc/libibverbs.d/rxe.driver
	as_user no-provider --only munmap
	rdma link delete rxe0
	as_user no-adapter
}

test_with_no_module_only_the_control_runs() {
	exited no-module 3
	says no-module 'no module.* old/old -/- not tried \[1\].*modprobe usrcache.*NO EVIDENCE'
}

test_with_no_adapter_to_use() {
	exited closed-adapter 3
	says closed-adapter '/dev/infiniband'
	exited no-provider 3
	says no-provider 'provider is installed'
	[ ! -s no-provider.err ]
	exited no-adapter 3
	says no-adapter 'adapter none.*has no RDMA adapter.*0 passed, 0 wrong, 0 failed, 18 not tried'
	fits_a_page no-adapter 60
}
