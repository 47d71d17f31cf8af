# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# The hit rate in "usrcache ps", for command_test.sh. The amounts are those of publisher.c.

# publish MODE [WRAPPER...]
publish() {
	local pid group

	read -r pid group < <(exec "${@:2}" /run/usrcache/tool/publisher "$1")
	echo "$pid" >"$1.pid"
	HOLDERS+=("$group")
}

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
