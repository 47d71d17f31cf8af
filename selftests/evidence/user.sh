# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# For an ordinary user on a healthy node: the installed command, and then its faulty copy.

# with_fault FAULT [OPTION...]
# With soft-RoCE's provider preloaded, libibverbs skips loading the others, which takes a second.
with_fault() {
	local provider=(/usr/lib/*/libibverbs/librxe-rdmav*.so)

	EVIDENCE_FAULT=$1 LD_PRELOAD=${provider[0]} record "$1" "$FAULTY" "${@:2}"
}

node_state() {
	ls -A /tmp /dev/shm
	cat /proc/sysvipc/shm
	grep -E '^HugePages_(Free|Rsvd)' /proc/meminfo
	grep -ls '(usrcache' /proc/[0-9]*/stat || true
}

scene_0_whole_page() {
	id -u >uid
	node_state >before
	record page "${EVIDENCE[@]}"
	node_state >after
}

test_every_way_passes_for_a_user() {
	[ "$(<uid)" != 0 ]
	exited page 0
	[ ! -s page.err ]
	[ "$(grep -cE ' old/old +right/right +passed$' page.out)" = 18 ]
	[ "$(grep -cE '^(export|share) .* passed$' page.out)" = 2 ]
	says page 'PASSED. Ways: 18 passed, 0 wrong, 0 failed, 0 not tried\.'
	fits_a_page page 60
}

test_the_page_describes_the_node() {
	says page '^usrcache [0-9.]+, module [0-9.]+, parts: watches grants shares'
	says page 'system Linux [0-9]+\.[0-9]+[^ ]* [^ ]+, [A-Z].* processor [A-Z].*, 2 CPUs, virtual machine'
	says page 'pages of 4 KiB, THP madvise, memlock 8192 KiB'
	says page 'adapter rxe0, software driver rdma_rxe, firmware [0-9.]+, libibverbs\.so\.1\.[0-9]'
	says page 'link port 1, Ethernet, .* MTU 4096, by RoCE v2 over IPv4, GID index 1'
}

test_times_stand_beside_their_baselines() {
	says page 'fastest of interleaved turns.*ADAPTER IS SOFTWARE.*MACHINE IS VIRTUAL'
	[ "$(grep -cE '^(ibv_reg_mr|process_vm_readv).*( +[0-9]+\.[0-9]){3}$' page.out)" = 2 ]
	[ "$(grep -cE '^  a.*( +\([0-9./]+\) [0-9]+\.[0-9]){3}$' page.out)" = 4 ]
	# Even under emulation, a hit costs less than a tenth of a registration.
	says page 'a hit and its put( \(1/[0-9]+\) [0-9.]+){3}'
}

test_nothing_is_left_behind() { diff before after; }

scene_command_lines() {
	record help "${EVIDENCE[@]}" --help
	record bad-only "${EVIDENCE[@]}" --only munmap,unmap
	record bad-timeout "${EVIDENCE[@]}" --timeout 0
	with_fault bad-device --device mlx5_9
	with_fault bad-port --port 2
	with_fault bad-gid --gid-index 200
}

test_command_lines() {
	local name

	exited help 0
	grep '^Usage: usrcache evidence' help.out
	for name in bad-{only,timeout,device,port,gid}; do
		exited "$name" 2
		[ ! -s "$name.out" ]
	done
	grep "not 'unmap'" bad-only.err
	grep -e '--timeout takes a number' bad-timeout.err
	grep "no adapter 'mlx5_9'" bad-device.err
	grep 'no port 2' bad-port.err
	grep 'no GID at index 200' bad-gid.err
}

scene_faults_in_usrcache() {
	with_fault deaf-cache --json --only munmap,io-uring,free,brk,punch-other,truncate-cow,hugetlb
	with_fault no-cache --json --only munmap
	with_fault pages-stay --only dontneed
	with_fault bad-copies --json --only export,times
	with_fault stale-peers --only munmap,export,share
}

test_a_cache_that_is_told_of_no_change_gives_wrong_bytes() {
	exited deaf-cache 1
	json deaf-cache '.result == "wrong_bytes" and (.ways | length == 7 and
		all(.result == "wrong_bytes" and .cached == {send: "old", receive: "old"}))'
	json deaf-cache '.ways["io-uring"].why | startswith("4096 of 65536 bytes were wrong")'
}

test_a_cache_that_keeps_nothing_does_not_pass() {
	exited no-cache 3
	json no-cache '.ways.munmap | .result == "not_tried" and .cached.send == "right" and
		(.why | contains("did not keep"))'
}

test_a_way_whose_control_is_right_does_not_pass() {
	exited pages-stay 3
	says pages-stay 'right/right right/right not tried \[1\].*proves nothing.*NO EVIDENCE'
}

test_wrong_copies_fail_and_get_no_time() {
	exited bad-copies 1
	json bad-copies '.peers.export.result == "wrong_bytes" and
		all(.times.export[]; .ns == null and (.why | contains("wrong bytes"))) and
		all(.times | .verbs[], .miss[], .hit[], .cma[], .share[]; .ns > 0 and .why == null)'
}

test_stale_peers_fail_although_a_way_passed() {
	exited stale-peers 1
	says stale-peers 'succeeded after its pages were replaced.*did not show the owner.s new pages'
	says stale-peers 'WRONG BYTES. Ways: 1 passed, .* 17 left out by --only'
}

scene_faults_in_the_adapter() {
	with_fault short-transfers --only munmap
	with_fault bad-completion --only munmap
	with_fault silent --only munmap --gid-index 1 --timeout 2500
	with_fault falls-silent --json --only munmap,dontneed,brk --timeout 2500
}

test_an_adapter_that_drops_a_byte_fails() {
	exited short-transfers 1
	says short-transfers 'wrong bytes with bare verbs.*WRONG BYTES'
}

test_an_error_in_a_completion_fails() {
	exited bad-completion 1
	says bad-completion 'FAILED \[1\].*local protection error'
}

test_a_completion_that_never_comes_times_out() {
	exited silent 3
	says silent 'not tried \[1\].*Timed out after 2500 ms while waiting for a completion'
	exited falls-silent 1
	json falls-silent '[.ways[].result] == ["failed", "failed", "not_tried"]'
}

scene_other_adapters() {
	local kind

	for kind in infiniband infiniband-grh no-ipv4 iwarp port-down; do
		with_fault "$kind" --only munmap
	done
	with_fault efa --json --only munmap,times
}

test_infiniband_goes_by_lid_and_a_full_members_pkey() {
	exited infiniband 0
	says infiniband 'InfiniBand, .* by LID, P_Key index 2 Bytes'
	lacks infiniband '679|2a7'
	exited infiniband-grh 0
	says infiniband-grh 'by LID and global header, GID index 0, P_Key index 2 Bytes'
}

test_the_next_gid_is_tried() {
	exited no-ipv4 0
	says no-ipv4 'link-local, GID index 0 unusable rxe0 port 1 by its first route: .*unreachable'
}

test_an_adapter_that_cannot_be_connected_says_why() {
	exited iwarp 3
	says iwarp 'iWARP.*rdma_cm'
	exited port-down 3
	says port-down 'not active'
	exited efa 3
	json efa '(.ways.munmap.why | contains("no reliable connected")) and all(.times.hit[]; .ns > 0)'
}
