# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# A job's verdict, from the launcher to "usrcache report", for host_test.sh.

# pretend FOLDER RANK STEP...: one process of a job. pretender.c has the steps.
pretend() {
	PMIX_RANK=$2 launch "$1-$2" --report "$1" env -u LD_PRELOAD "$PRETENDER" "${@:3}"
}

# table_is NAME: but for the padding, the table is what is on standard input.
table_is() { diff - <(tr -s ' ' <"$1-table.out" | sed 's/^ //'); }

test_verdict_of_a_guarded_job() {
	export SLURM_JOB_ID=4242
	pretend guarded 10 guarded stale
	pretend guarded 2 guarded stale stale
	pretend guarded 0 guarded
	sum guarded
	exited guarded 0
	json guarded '[.protected, .stale_hits_prevented, .job, .jobs, .processes, .unfinished_processes,
		.note] == [true, 3, "4242", ["4242"], 3, 0, null] and
		.caches == [{runtime: "UCX", version: "1.19.0", guarded: true, why: null, processes: 3}]'
	json guarded ".stale_hits == ([{rank: 2, address: \"0x70000000\", cause: \"unmapped\"},
		{rank: 2, address: \"0x70100000\", cause: \"replaced\"},
		{rank: 10, address: \"0x70000000\", cause: \"unmapped\"}] |
		map(. + {length: 65536, runtime: \"UCX\", host: \"$HOSTNAME\"}))"
	table_is guarded <<-EOF
		protected yes
		stale hits prevented 3
		guarded UCX 1.19.0, in 3 processes
		job 4242
		processes 3

		The first stale hits:
		RANK ADDRESS LENGTH PAGES WERE RUNTIME HOST
		2 0x70000000 65536 unmapped UCX $HOSTNAME
		2 0x70100000 65536 replaced UCX $HOSTNAME
		10 0x70000000 65536 unmapped UCX $HOSTNAME
	EOF
}

test_verdict_is_that_of_the_worst_process() {
	"$USRCACHE" run --report worst true
	sum worst
	json worst '[.protected, .caches, .job] == [null, [], null] and (.note | contains("to guard"))'
	grep -E "^protected +no runtime's cache" worst-table.out

	pretend worst 0 guarded
	sum worst
	json worst '[.protected, .stale_hits_prevented, .stale_hits, .note] == [true, 0, [], null]'
	grep -Ex 'stale hits prevented +0' worst-table.out
	grep '^1 of 2 processes had no cache of UCX' worst-table.out

	pretend worst 1 unguarded guarded
	pretend worst 2 guarded
	sum worst
	exited worst 0
	json worst '.protected == false and .caches == [
		{runtime: "libfabric", version: "1.17", guarded: false, why: "its hooks are not reached",
		 processes: 1}, {runtime: "UCX", version: "1.19.0", guarded: true, why: null, processes: 3}]'
	head -n 1 worst-table.out | grep -Ex 'protected +NO'
	grep -Ex 'NOT guarded +libfabric 1.17, in 1 process: its hooks are not reached' worst-table.out
}

test_verdict_keeps_different_caches_apart() {
	local i=0 change

	pretend one 0 unguarded
	mkdir apart
	for change in . . '.runtime = "UCX"' '.version = "2.1"' '.version = null' '.why = "other"' \
		'.guarded = true'; do
		jq ".caches[0] |= ($change)" one/* >"apart/$i.json"
		i=$((i + 1))
	done
	sum apart
	json apart '[.caches[].processes] | sort == [1, 1, 1, 1, 1, 2]'
}

test_verdict_shows_only_the_first_stale_hits() {
	local rank

	for rank in '' 7 5 6; do
		pretend many "$rank" guarded stale stale stale stale stale
	done
	sum many
	json many '.stale_hits_prevented == 20 and [.stale_hits[].rank] == [5, 5, 5, 5, 6, 6, 6, 6] and
		(.stale_hits[:4] | . == sort_by(.address))'
	pretend rankless '' guarded stale
	sum rankless
	json rankless '[.stale_hits[].rank] == [null]'
	grep -E '^ +- 0x70000000 ' rankless-table.out
}

test_verdict_of_files_from_several_jobs() {
	SLURM_JOB_ID=1 pretend several 0 guarded
	pretend several 1 guarded
	sum several
	json several '.job == "1"'
	PBS_JOBID=2.head pretend several 2 guarded
	sum several
	exited several 0
	json several '.job == null and (.jobs | sort) == ["1", "2.head"]'
	grep -Ex 'jobs, mixed +(1, 2.head|2.head, 1)' several-table.out
}

test_verdict_survives_a_kill() {
	pretend killed 0 guarded stale stale TERM
	exited killed-0 143
	pretend killed 1 guarded stale KILL
	exited killed-1 137
	pretend killed 2 KILL
	pretend killed 3 guarded
	sum killed
	exited killed 0
	json killed '[.protected, .stale_hits_prevented, .processes, .unfinished_processes] ==
		[true, 3, 4, 3] and (.stale_hits | length) == 3'
	grep '^3 of 4 processes did not finish' killed-table.out
	[ "$(grep -c ' of 4 ' killed-table.out)" = 1 ]
}

test_verdict_of_a_job_that_used_only_libxpmem() {
	pretend shared 0 segment attach attach
	pretend shared 1 attach
	sum shared
	json shared '[.protected, .xpmem_segments, .xpmem_attachments, .note] == [null, 1, 3, null]'
	table_is shared <<-EOF
		protected no runtime's cache was found
		libxpmem 1 segment, 3 attachments
		processes 2
	EOF
}

test_verdict_ends_the_program_under_require() {
	launch required --require --report required env -u LD_PRELOAD "$PRETENDER" guarded unguarded send
	refused required 125 'libfabric 1.17 cannot be guarded: its hooks are not reached'
	said required 'require'
	sum required
	json required '[.protected, .unfinished_processes] == [false, 0]'

	launch allowed --require env -u LD_PRELOAD "$PRETENDER" guarded send
	printed allowed sent
	USRCACHE_RUN_REQUIRE=no launch allowed env -u LD_PRELOAD "$PRETENDER" unguarded send
	printed allowed sent
}

test_verdict_keeps_text_as_text() {
	local text='"\u001b[2J\"%s\n"'

	pretend plain 0 unguarded stale KILL
	mkdir odd
	jq "$text as \$text | .job = \$text | .host = \$text |
		(.caches[], .stale_hits[]) |= map_values(if type == \"string\" then \$text else . end)" \
		plain/* >odd/0.json
	process odd/1.json ".note = $text"
	sum odd
	exited odd 0
	json odd "[.job, (.caches[] | .runtime, .version, .why),
		(.stale_hits[] | .address, .cause, .runtime, .host)] == [range(8) | $text]"
	[ "$(grep -oF '\x1b[2J"%s\x0a' odd-table.out | wc -l)" = 9 ]
	[ "$(cat odd.out odd-table.out | LC_ALL=C tr -d ' -~\n' | wc -c)" = 0 ]
}

test_verdict_leaves_out_damaged_files() {
	local key i
	local keys=(protected stale_hits_prevented caches job finished stale_hits host
		xpmem_{segments,attachments} 'caches[1].'{runtime,version,guarded,why}
		'stale_hits[0].'{address,length,rank,cause,runtime})

	pretend whole 0 guarded stale segment attach
	pretend source 1 guarded unguarded stale segment attach
	sum whole
	cp -r whole damaged
	for i in "${!keys[@]}"; do
		key=${keys[i]}
		jq "del(.$key)" source/* >"damaged/z$i-missing.json"
		jq ".$key = -1" source/* >"damaged/z$i-negative.json"
		jq ".$key = {}" source/* >"damaged/z$i-object.json"
	done
	for key in stale_hits_prevented xpmem_{segments,attachments}; do
		sed "s/\"$key\": 1/\"$key\": 9223372036854775807/" source/* >"damaged/zz-$key.json"
	done
	jq '.caches = [7]' source/* >damaged/zz-element.json

	sum damaged
	exited damaged 1
	cmp whole-table.out damaged-table.out
	json damaged "(.skipped = []) == $(<whole.out)"
	for i in "${!keys[@]}"; do
		[ "$(grep "left out z$i-" damaged.err | grep -cF "'${keys[i]}' is missing, or is not ")" = 3 ]
	done
	[ "$(grep -c 'too large to add' damaged.err)" = 3 ]
	grep -F "zz-element.json: 'caches[0].runtime'" damaged.err
}

# These two files are just as release 1.1.0 wrote them.
test_verdict_reads_release_1_1() {
	mkdir old
	cat >old/node1.70.json <<-'EOF'
		{"usrcache_report": 1, "host": "node1", "program": "app", "pid": 70, "rank": 0, "served": true, "note": null, "hits": 9, "misses": 3, "registrations": 3, "registrations_saved": 9, "invalidations": 1, "evictions": 2, "registering_ns": 5000, "peak_pinned_bytes": 8192, "uncached": {"keeps_changing": {"count": 2, "why": "its pages were replaced again and again during the call", "remedy": "do not free or remap a buffer while it is being registered"}}}
	EOF
	cat >old/node1.69.json <<-'EOF'
		{"usrcache_report": 1, "host": "node1", "program": "bash", "pid": 69, "rank": null, "served": false, "note": "made no call that usrcache could serve: it registers no memory, is linked statically, or finds libibverbs' functions with dlsym or dlvsym, as NCCL does", "hits": 0, "misses": 0, "registrations": 0, "registrations_saved": 0, "invalidations": 0, "evictions": 0, "registering_ns": 0, "peak_pinned_bytes": 0, "uncached": {}}
	EOF
	sum old
	exited old 0
	json old 'del(.largest, .uncached) == {protected: null, stale_hits_prevented: 0, caches: [],
		job: null, jobs: [], stale_hits: [], xpmem_segments: 0, xpmem_attachments: 0,
		unfinished_processes: 0, processes: 2, served_processes: 1, note: null, hit_rate: 0.75,
		hits: 9, misses: 3, registrations: 3, registrations_saved: 9, invalidations: 1,
		evictions: 2, registering_ns: 5000, peak_pinned_bytes: 8192, skipped: []} and
		.uncached.keeps_changing.count == 2'
	grep -E '^protected +unknown' old-table.out
	grep '^1 of 2 processes made no call' old-table.out

	pretend old 1 guarded stale
	sum old
	json old '[.protected, .stale_hits_prevented, .hits, .processes] == [true, 1, 9, 3]'
}

test_a_verdict_that_cannot_be_corrected_is_withdrawn() {
	mkdir withdrawn
	USRCACHE_RUN_REPORT=$PWD/withdrawn record killed "$PRETENDER" guarded nofile unguarded KILL
	exited killed 137
	record sum "$USRCACHE" report withdrawn
	exited sum 1
	grep 'it is empty' sum.err
}
