# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# "usrcache ps", for command_test.sh. The amounts are those of holder.c, on two devices.

HOLDERS=()

# As bytes, as JSON gives them, and as the table and labels do.
NAMES=($'a"b\\c\n} 1\n' $'\e[2J\r\t\x7f\xc2\x9b' 'é€😀' $'\xff\xc0\xaf\xed\xa0\x80x\xe2\x82'
	$'\xf4\x90\x80\x80' $'\nTgid:\t1\n' '')
JSON_NAMES='["a\"b\\c\n} 1\n", "\u001b[2J\r\t\u007f\u009b", "é€😀",
	"\ufffd" * 6 + "x" + "\ufffd" * 2, "\ufffd" * 4, "\nTgid:\t1\n", ""]'
VISIBLE_NAMES=('a"b\\c\x0a} 1\x0a' '\x1b[2J\x0d\x09\x7f\xc2\x9b'
	'\xc3\xa9\xe2\x82\xac\xf0\x9f\x98\x80' '\xff\xc0\xaf\xed\xa0\x80x\xe2\x82'
	'\xf4\x90\x80\x80' '\x0aTgid:\x091\x0a' '')

# hold MODE NAME [WRAPPER...]
hold() {
	local pid

	read -r pid < <(exec "${@:3}" /run/usrcache/tool/holder "$1" "$2")
	echo "$pid" >"$1.pid"
	HOLDERS+=("$pid")
}

release_holders() {
	local pid

	for pid in "${HOLDERS[@]}"; do
		while kill -KILL -- "-$pid" 2>/dev/null; do sleep 0.05; done
	done
	HOLDERS=()
}

# record_report NAME [WRAPPER...]: in all three forms.
record_report() {
	record "$1-table" "${@:2}" "$USRCACHE" ps
	record "$1-ps" "${@:2}" "$USRCACHE" ps --json
	record "$1-metrics" "${@:2}" "$USRCACHE" metrics
}

# row NAME MODE FILTER: the filter is true of that holder's one row.
row() {
	json "$1-ps" ".processes | map(select(.pid == $(<"$2.pid"))) | length == 1 and (.[0] | $3)"
}

scene_idle() { record_report idle; }

test_ps_of_an_idle_node() {
	exited idle-ps 0
	json idle-ps 'del(.unattributed, .totals) ==
		{module_loaded: true, partial: false, memory_regions_error: null, processes: []}'
	json idle-ps '[.totals | .opens, .watches, .memory_regions] + [.unattributed[]] | all(. == 0)'
	[ "$(wc -l <idle-table.out)" = 2 ]
	[ ! -s idle-table.err ]
}

scene_holders() {
	busybox ip link set dummy0 up
	rdma link add rxe1 type rxe netdev dummy0
	chmod 666 /dev/infiniband/*
	hold busy busy "${AS_USER[@]}"
	hold headless headless "${AS_USER[@]}"
	# So many groups put VmPin far into its status file.
	hold lender lender setpriv --groups "$(seq -s, 100000 101000)"
	hold orphans orphans
	hold leaker leaker

	record_report root
	{ echo 1 >/proc/sys/vm/stat_refresh; } 2>/dev/null || true
	record vmstat busybox grep nr_foll_pin /proc/vmstat
	record owners busybox grep -hs usrcache-owner /proc/[0-9]*/fdinfo/[3-9]
	record_report user "${AS_USER[@]}"
	hidden /sys/class record_report without-rdma
	USRCACHE=/run/usrcache/tool/usrcache-without-libmnl record_report without-libmnl
	record container-ps unshare --pid --fork --mount-proc "$USRCACHE" ps --json
	busybox mount -o remount,hidepid=2 /proc
	record hidepid-ps "${AS_USER[@]}" "$USRCACHE" ps --json
	busybox mount -o remount,hidepid=0 /proc

	release_holders
	rdma link delete rxe1
}

test_ps_counts_each_open_once() {
	row root busy 'del(.pid) == {uid: 1000, name: "busy", opens: 3, watches: 4,
		pinned_bytes: (13 * 4096), invalidations: 6, grants: 1, peer_read_bytes: 100,
		peer_written_bytes: 200, memory_regions: 2, memory_region_bytes: 600,
		vm_pin_bytes: (2 * 4096), vm_lck_bytes: (3 * 4096), hits: null, misses: null,
		hit_rate: null, protected: null, stale_hits_prevented: null, job: null,
		xpmem_segments: null, xpmem_attachments: null}'
	json root-ps '[.processes[].name] == ["busy", "headless", "lender", "leaker"]'
}

test_ps_adds_up_to_the_totals() {
	local key

	for key in opens watches pinned_bytes grants memory_regions memory_region_bytes; do
		json root-ps "([.processes[], .unattributed | .$key] | add) == .totals.$key"
	done
}

test_ps_table() {
	exited root-table 0
	sed '/^$/,$d' root-table.out | tr -s ' ' | sed 's/^ //' | diff - <(
		cat <<-EOF
			PID UID OPENS WATCHES PINNED INVALIDATIONS GRANTS PEER-READ PEER-WRITTEN MRS MR-BYTES VMPIN VMLCK HIT-RATE NAME
			$(<busy.pid) 1000 3 4 52.0K 6 1 100 200 2 600 8.0K 12.0K - busy
			$(<headless.pid) 1000 1 1 36.0K 0 0 0 0 0 0 0 4.0K - headless
			$(<lender.pid) 0 1 1 28.0K 0 0 0 0 0 0 0 0 - lender
			$(<leaker.pid) 0 0 0 0 0 0 0 0 2000 19.5K 7.8M 0 - leaker
			- - 1 0 0 0 0 0 0 4 200 - - - (unattributed)
			- - 6 6 116.0K $(jq .totals.invalidations root-ps.out) 1 100 200 2006 20.3K - - - (node)
		EOF
	)
	[ ! -s root-table.err ]
}

# A watch is in PINNED alone, a region's pages in VMPIN, and mlock() in VMLCK.
test_ps_says_where_each_pin_is_counted() {
	local word

	row root lender '[.pinned_bytes, .vm_pin_bytes, .vm_lck_bytes] == [7 * 4096, 0, 0]'
	row root headless '[.vm_pin_bytes, .vm_lck_bytes] == [0, 4096]'
	row user leaker '[.vm_pin_bytes, .vm_lck_bytes] == [2000 * 4096, 0]'
	for word in PINNED VMPIN VMLCK /proc/vmstat; do
		sed '1,/^$/d' root-table.out | grep "$word"
	done
	# The kernel's count for the node has the module's pages and the regions', of a page each.
	json root-ps ".totals | .pinned_bytes / 4096 + .memory_regions ==
		$(awk '/acquired/ { n += $2 } /released/ { n -= $2 } END { print n }' vmstat.out)"
}

test_ps_finds_the_owner() {
	row root lender '.pinned_bytes == 7 * 4096'
	row root headless '.pinned_bytes == 9 * 4096'
	row user headless '.pinned_bytes == 9 * 4096'
	json root-ps '.unattributed | [.opens, .memory_regions, .memory_region_bytes] == [1, 4, 200]'
}

test_fdinfo_forgets_an_owner_that_has_gone() {
	[ "$(grep -cx $'usrcache-owner:\t0' owners.out)" = 1 ]
}

test_ps_shows_regions_without_watches() {
	row root leaker '[.name, .watches, .memory_regions, .memory_region_bytes] ==
		["leaker", 0, 2000, 20000]'
}

test_ps_says_when_the_view_is_partial() {
	local name

	json root-ps '.partial == false'
	for name in user container hidepid; do
		exited $name-ps 0
		json $name-ps '.partial and .totals.watches == 6 and .totals.memory_regions == 2006'
	done
	row user busy '.watches == 4 and .memory_regions == 2'
	row user leaker '.watches == null and .memory_regions == 2000'
	json container-ps '.processes == [] and .unattributed.memory_regions == 2006'
	grep 'partial.*root' user-table.err
}

test_ps_without_regions() {
	local name

	for name in without-{rdma,libmnl}; do
		exited "$name-ps" 0
		row "$name" busy '.watches == 4 and .memory_regions == null'
		grep -E ' 200 +- +- +8.0K +12.0K +- busy$' "$name-table.out"
	done
	json without-rdma-ps '.module_loaded and (.memory_regions_error | contains("no RDMA device"))'
	json without-libmnl-ps '.memory_regions_error | contains("libmnl")'
	grep libmnl without-libmnl-table.err
}

test_ps_without_the_module() {
	exited unloaded-ps 0
	json unloaded-ps '.module_loaded == false and .totals.watches == null and .processes == []'
	grep 'modprobe usrcache' unloaded-table.err
}

scene_no_proc() {
	# The loader needs /proc to find libraries beside the command.
	LD_LIBRARY_PATH=/run/usrcache/lib hidden /proc record_report no-proc
}

test_ps_and_metrics_without_proc() {
	local name

	for name in no-proc-{table,ps,metrics}; do
		exited "$name" 1
		grep 'cannot read /proc' "$name.err"
		[ ! -s "$name.out" ]
	done
}

scene_names() {
	local name

	for name in "${NAMES[@]}"; do
		hold plain "$name"
	done
	record_report names
	release_holders
}

test_ps_escapes_names() {
	json names-ps "[.processes[].name] == $JSON_NAMES"
	[ "$(LC_ALL=C tr -d ' -~\n' <names-ps.out | wc -c)" = 0 ]
	sed -E '1d; / \(node\)$/,$d; s/^( +[^ ]+){14} //' names-table.out |
		diff - <(printf '%s\n' "${VISIBLE_NAMES[@]}")
}

scene_exits() {
	local _

	for _ in {1..4}; do
		hold shy shy
	done
	hold plain plain
	record exits-ps "$USRCACHE" ps --json
	record after-exits-ps "$USRCACHE" ps --json
	release_holders
}

test_ps_while_processes_exit() {
	exited exits-ps 0
	[ ! -s exits-ps.err ]
	json exits-ps '.partial == false and .processes[-1].name == "plain" and
		all(.processes[]; .opens == 1)'
	json after-exits-ps '[.processes[].name] == ["plain"]'
}
