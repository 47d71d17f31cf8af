# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# "usrcache report", for host_test.sh. Each file begins as one that the library wrote.

# process FILE [FILTER]
process() {
	[ -d original ] || "$USRCACHE" run --cache --report original true
	mkdir -p "${1%/*}"
	jq "${2:-.}" original/* >"$1"
}

# sum NAME: in both forms, of the folder of that name.
sum() {
	record "$1" "$USRCACHE" report "$1" --json
	record "$1-table" "$USRCACHE" report "$1"
}

two_ranks() {
	process "$1/0.json" '. + {hits: 990, misses: 10, registrations: 11, registrations_saved: 990,
		invalidations: 3, evictions: 1, registering_ns: 2500000, peak_pinned_bytes: 1048576,
		uncached: {over_limit: {count: 2}, unwatchable: {count: 1}}}'
	process "$1/1.json" '. + {hits: 960, misses: 40, registrations: 42, registrations_saved: 960,
		invalidations: 5, evictions: 0, registering_ns: 1000000, peak_pinned_bytes: 2097152,
		uncached: {unwatchable: {count: 30}}}'
}

test_report_sums_a_job() {
	two_ranks job
	process job/wrapper.json
	echo text | tee job/{slurm-1.out,.hidden.json}
	sum job
	exited job 0
	[ ! -s job.err ]
	json job 'del(.uncached) == {protected: null, stale_hits_prevented: 0, caches: [], job: null,
		jobs: [], stale_hits: [], xpmem_segments: 0, xpmem_attachments: 0,
		unfinished_processes: 0, processes: 3, served_processes: 2, note: null, hit_rate: 0.975,
		hits: 1950, misses: 50, registrations: 53, registrations_saved: 1950, invalidations: 8,
		evictions: 1, registering_ns: 3500000, peak_pinned_bytes: 3145728, skipped: [],
		largest: {hits: 990, misses: 40, registrations: 42, registrations_saved: 990,
			invalidations: 5, evictions: 1, registering_ns: 2500000,
			peak_pinned_bytes: 2097152}}'
	json job '.uncached | (.over_limit.remedy | contains("ulimit -l")) and
		map_values([.count, .processes]) == {unwatchable: [31, 2], over_limit: [2, 1]}'

	exited job-table 0
	sed '/^Uncached/,$d' job-table.out | tr -s ' ' | diff - <(
		printf '%s\n' "protected no runtime's cache was found" 'processes 3' '' \
			'--cache JOB MOST IN ONE' 'hit rate 97.5%' 'hits 1950 990' \
			'misses 50 40' 'registrations 53 42' 'registrations saved 1950 990' \
			'invalidations 8 5' 'evictions 1 1' 'time registering 3.500 ms 2.500 ms' \
			'peak pinned bytes 3.0M 2.0M' ''
	)
	grep -m 1 Uncached job-table.out | grep 'unwatchable: 31 calls in 2 processes'
	grep 'remedy: .*ulimit -l' job-table.out
	grep '^1 of 3 processes made no call' job-table.out
}

test_report_sums_device_figures_where_there_are_any() {
	two_ranks gpus
	"$USRCACHE" run --gpu=cuda --report with-gpu true
	jq '. + {hits: 7, device_hits: 5, device_misses: 2}' with-gpu/* | tee gpus/{00,2}.json
	sum gpus
	exited gpus 0
	json gpus '[.hits, .device_hits, .device_misses, .device_evictions, .largest.device_hits] ==
		[1964, 10, 4, 0, 5]'
	grep -E '^device hits +10 +5$' gpus-table.out
}

test_report_says_when_there_was_no_call() {
	process idle/0.json
	sum idle
	exited idle 0
	json idle '.served_processes == 0 and .hit_rate == null and (.note | contains("no call"))'
	[ "$(cut -d " " -f 1 idle-table.out | xargs)" = 'protected processes 1' ]
	grep 'made no call.*dlvsym' idle-table.out
}

test_report_counts_exactly() {
	process large/0.json '.misses = 1'
	sed -i 's/"hits": 0/"hits": 9007199254740993/' large/0.json
	sum large
	grep -F '"hits":9007199254740993,' large.out
	grep -E '^hit rate +99.9%' large-table.out
}

test_report_reads_a_later_release() {
	process later/0.json '. + {misses: 1, more: [{hits: 5}],
		uncached: {"new\u001b": {count: 1, why: "a \"b\"\u001b[2J", remedy: "c\n"}}}'
	sum later
	exited later 0
	json later '.hits == 0 and .uncached ==
		{"new\u001b": {count: 1, processes: 1, why: "a \"b\"\u001b[2J", remedy: "c\n"}}'
	grep -F 'a "b"\x1b[2J' later-table.out
	[ "$(LC_ALL=C tr -d ' -~\n' <later-table.out | wc -c)" = 0 ]
}

test_report_leaves_out_bad_files() {
	local name
	local -A errors=([cut]='cut short' [empty]=empty [huge]='64 KiB' [foreign]='not a process'
		[list]='not a process' [sum]='not a process' [future]=release [negative]=misses
		[text]=evictions [fraction]=hits [missing]=registrations [reason]=over_limit
		[overflow]='too large' [fifo]=regular [folder]=regular [dangling]='No such file'
		[deep]='not JSON' [twice]=duplicate)

	two_ranks good
	sum good
	cp -r good mixed
	head -c 150 good/0.json >mixed/cut.json
	: >mixed/empty.json
	truncate -s 100G mixed/huge.json
	echo '{"hits": 1, "misses": 1, "registrations": 1}' >mixed/foreign.json
	echo '[1]' >mixed/list.json
	cp good.out mixed/sum.json
	process mixed/future.json '.usrcache_report = 2'
	process mixed/negative.json '.hits = 5 | .misses = -1'
	process mixed/text.json '.evictions = "1"'
	process mixed/fraction.json '.hits = 1.5'
	process mixed/missing.json 'del(.registrations)'
	process mixed/reason.json '.hits = 5 | .uncached = {unwatchable: {count: 1}, over_limit: 1}'
	sed 's/"hits": 990/"hits": 9223372036854775807/' good/0.json >mixed/overflow.json
	sed 's/"hits": 990/&, "hits": 1/' good/0.json >mixed/twice.json
	mkfifo mixed/fifo.json
	mkdir mixed/folder.json
	ln -s nowhere mixed/dangling.json
	head -c 60000 /dev/zero | tr '\0' '[' >mixed/deep.json
	printf '\033[2J' >$'mixed/\e"\xff.json'

	sum mixed
	exited mixed 1
	exited mixed-table 1
	cmp good-table.out mixed-table.out
	json mixed "(.skipped = []) == $(<good.out)"
	json mixed "(.skipped | length) == ${#errors[@]} + 1 and
		.skipped[0].file == \"\\u001b\\\"\\ufffd.json\""
	for name in "${!errors[@]}"; do
		grep "left out $name.json: .*${errors[$name]}" mixed-table.err
	done
	[ "$(LC_ALL=C tr -d ' -~\n' <mixed-table.err | wc -c)" = 0 ]
}

test_report_without_reports() {
	mkdir nothing
	sum nothing
	refused nothing 1 "no report in 'nothing'"
	sum absent
	refused absent 1 "'absent': No such file"
}

test_report_command_lines() {
	record line "$USRCACHE" report
	refused line 2 'name the folder'
	record line "$USRCACHE" report --fast a
	refused line 2 "'--fast'"
	"$USRCACHE" report --help | grep '^Usage: usrcache report'

	process full/0.json
	ln -s /dev/full full.out
	record full "$USRCACHE" report full
	exited full 1
	said full 'cannot write'
}
