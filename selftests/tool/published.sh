# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# What processes say of themselves in "usrcache ps" and "usrcache metrics", for command_test.sh.
# The amounts are those of publisher.c and pretender.c.

# keep NAME COMMAND...: starts a command that prints its pid and its group, and then waits.
keep() {
	local pid group

	read -r pid group < <(exec "${@:2}")
	echo "$pid" >"$1.pid"
	HOLDERS+=("$group")
}

# publish MODE [WRAPPER...]
publish() { keep "$1" "${@:2}" /run/usrcache/tool/publisher "$1"; }

scene_hit_rate() {
	publish reuser "${AS_USER[@]}" "$USRCACHE" run --cache
	publish parent
	publish container
	publish impostor
	# A wait for the impostor's lease would now outlast the guest.
	with_setting /proc/sys/fs/lease-break-time 10000 record_report hits
	record hits-user-ps "${AS_USER[@]}" "$USRCACHE" ps --json
	release_holders
}

test_ps_shows_the_hit_rate() {
	local name

	for name in hits hits-user; do
		row $name reuser '[.hits, .misses, .hit_rate, .memory_regions] == [9, 1, 0.9, 1]'
	done
	grep -E "^ *$(<reuser.pid) .* 90.0% publisher$" hits-table.out
}

test_ps_shows_the_hit_rate_in_a_container() {
	row hits container '[.hits, .misses, .hit_rate, .opens] == [3, 1, 0.75, 0]'
}

test_ps_ignores_inherited_and_false_counters() {
	[ "$(<parent.pid)" -gt 0 ]
	[ "$(<impostor.pid)" -gt 0 ]
	exited hits-ps 0
	json hits-ps "[.processes[] | select(.hits).pid] == [$(<reuser.pid), $(<container.pid)]"
}

scene_verdicts() {
	SLURM_JOB_ID=4242 keep guarded /run/usrcache/tool/pretender guarded stale stale stale stay
	keep unguarded /run/usrcache/tool/pretender guarded unguarded stay
	SLURM_JOB_ID=7 publish sharer "$USRCACHE" run
	publish babbler
	record_report verdicts
	release_holders
}

scene_tallies() {
	record tallies-before-metrics "$USRCACHE" metrics
	"${AS_USER[@]}" /run/usrcache/tool/pretender unguarded unguarded
	record tallies-killed /run/usrcache/tool/pretender unguarded KILL
	record tallies-after-metrics "${AS_USER[@]}" "$USRCACHE" metrics
}

test_metrics_count_unguarded_processes_that_have_gone() {
	local series='usrcache_unguarded_processes_total{runtime="libfabric",reason="linking"}'

	awk -v series="$series" '/runtime=/ { if ($1 == series) $2 += 2; print }' tallies-before-metrics.out >wanted
	grep -F "$series" wanted
	grep runtime= tallies-after-metrics.out | diff wanted -
}

# All of the babbler's id that fits, after its first three bytes.
BABBLE=$(printf 'x%.0s' {1..60})

test_ps_shows_verdicts() {
	local keys='[.protected, .stale_hits_prevented, .job, .xpmem_segments, .xpmem_attachments]'

	row verdicts guarded "$keys == [true, 3, \"4242\", 0, 0] and .hit_rate == null"
	row verdicts unguarded "$keys == [false, 0, null, 0, 0]"
	row verdicts sharer "$keys == [null, 0, \"7\", 1, 2]"
	row verdicts babbler "$keys == [null, 0, \"\\u001b\\\"\\n$BABBLE\", 0, 0]"
	sed '1,/^$/d' verdicts-table.out | sed '/^$/,$d' | tr -s ' ' | sed 's/^ //' | diff - <(
		cat <<-EOF
			PID PROTECTED STALE-HITS-PREVENTED XPMEM-SEGMENTS XPMEM-ATTACHMENTS JOB
			$(<guarded.pid) yes 3 0 0 4242
			$(<unguarded.pid) NO 0 0 0 -
			$(<sharer.pid) - 0 1 2 7
			$(<babbler.pid) - 0 0 0 \x1b"\x0a$BABBLE
		EOF
	)
}

# figures NAME: a filter that gives that process's samples which have a job's id.
figures() {
	echo "(map(select(.labels.pid == \"$(<"$1.pid")\" and .labels.job_id) |
		[(.name | ltrimstr(\"usrcache_process_\")), .type, .labels.job_id, .value]))"
}

test_metrics_show_verdicts() {
	samples verdicts "$(figures guarded)"' == [["protected", "gauge", "4242", 1],
		["stale_hits_prevented_total", "counter", "4242", 3],
		["xpmem_segments_total", "counter", "4242", 0],
		["xpmem_attachments_total", "counter", "4242", 0]]'
	samples verdicts "$(figures unguarded)"'[0] == ["protected", "gauge", "", 0]'
	samples verdicts "$(figures sharer)"' | map(.[3]) == [0, 1, 2]'
	samples verdicts "$(figures babbler)"'[0][2] == "\\x1b\"\\x0a'"$BABBLE\""
}
