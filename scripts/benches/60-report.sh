# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# "usrcache report" on a month's spool, beside find and jq. It gives CPU time, not elapsed time,
# so it can run on a shared machine. The files are in the page cache.

REPORTS=100000
RUNS=3
spool=$BUILD/bench/spool

# The obvious way, which gives only the stale hits of each application. jq's own parser would stop
# at the first damaged file, so it reads lines. The newline that such a file lacks comes from awk.
# shellcheck disable=SC2016
WITH_JQ='find "$1" -name "*.json" -print0 | xargs -0 awk 1 | jq -nR "
	reduce (inputs | fromjson?) as \$report ({processes: 0};
		.processes += 1 | .stale_hits_prevented += \$report.stale_hits_prevented |
		.applications[\$report.program] += \$report.stale_hits_prevented)"'

# time_sum LABEL EXPECTED COMMAND...: prints the run with the median CPU time, if each sum is right.
time_sum() {
	local run

	for ((run = 0; run < RUNS; run++)); do
		# The status is 1, for the damaged files.
		command time -qf '%U %S %M' -o "$spool.time" "${@:3}" >"$spool.out" 2>/dev/null || true
		[ "$(jq -r '"\(.processes) \(.stale_hits_prevented)"' "$spool.out")" = "$2" ] ||
			die "$1 has the wrong sum"
		awk '{ print $1 + $2, $3 / 1024 }' "$spool.time"
	done | sort -n | awk -v label="$1" -v middle=$(((RUNS + 1) / 2)) \
		'NR == middle { printf "  %-22s %6.2f s of CPU %6.1f MiB at most\n", label, $1, $2 }'
}

# compare_on_spool TITLE WIDEST
compare_on_spool() {
	local expected

	rm -rf "$spool"
	mkdir -p "$spool"
	expected=$(awk -v spool="$spool" -v reports=$REPORTS -v widest="$2" -f "$TOP/bench/spool.awk")
	echo "$1: $(find "$spool" -mindepth 3 -maxdepth 3 | wc -l) jobs"
	time_sum 'usrcache report' "$expected" "$BUILD/bin/usrcache" report --json "$spool"
	time_sum 'find | xargs awk | jq' "$expected" sh -c "$WITH_JQ" - "$spool"
	rm -rf "$spool"{,.time,.out}
}

need jq:jq time:time 'libjansson-dev:<jansson.h>'
build "$BUILD/bin/usrcache"
say "a summary of $REPORTS reports, of which 1% are empty and 1% are cut short"
compare_on_spool 'jobs of up to 128 processes' 128
compare_on_spool 'jobs of one process' 1
