# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Judges TAP output and counts it. The kselftest runner's exit status says too
# little, and a skip prints as "ok".

LOGS=$BUILD/logs
PASSED=0 FAILED=0 SKIPPED=0

# suite NAME COMMAND...
# Runs a command that prints TAP. A skip fails unless a line of
# selftests/expected-skips matches "NAME: the skipped test".
suite() {
	start_suite "$@"
	finish_suite "$1"
}

log_of() { echo "$LOGS/${1//[ \/]/-}.log"; }

declare -A SUITE_PID SUITE_START

# The two halves, for suites that run side by side.
start_suite() {
	mkdir -p "$LOGS"
	SUITE_START[$1]=$SECONDS
	"${@:2}" >"$(log_of "$1")" 2>&1 </dev/null &
	SUITE_PID[$1]=$!
}

finish_suite() {
	local name=$1 start=${SUITE_START[$1]} status=0 log passed failed skipped

	log=$(log_of "$name")
	wait "${SUITE_PID[$name]}" || status=$?
	read -r passed failed skipped < <(awk -v suite="$name" -v status=$status \
		-v skips="$TOP/selftests/expected-skips" -f "$TOP/scripts/tap.awk" "$log")
	PASSED=$((PASSED + passed)) FAILED=$((FAILED + failed)) SKIPPED=$((SKIPPED + skipped))
	printf '%-4s %-36s %4d ok, %d not ok, %d skipped (%d s)\n' \
		"$([ "$failed" = 0 ] && echo ok || echo FAIL)" "$name" \
		"$passed" "$failed" "$skipped" $((SECONDS - start))
	if [ "$failed" != 0 ]; then
		grep -Ev '^(# )*(ok | +(RUN|OK) )' "$log" | tail -n 60 | sed 's/^/    /' || true
		echo "    the whole log: $log"
	fi
}

# check NAME COMMAND...: a suite of one test, which is the command's exit status.
check() { suite "$1" tap_of "${@:2}"; }

tap_of() {
	echo 1..1
	"$@"
	echo "ok 1 $1"
}

summary() {
	[ $SKIPPED = 0 ] || echo "$SKIPPED expected skips: see selftests/expected-skips"
	echo "$PASSED passed, $FAILED failed"
	[ $FAILED = 0 ] && [ $PASSED -gt 0 ]
}

# run_parts FOLDER [NAME...]: sources FOLDER/NN-NAME.sh for each name, or all.
run_parts() {
	local folder=$1 name part

	shift
	[ $# -gt 0 ] || set -- '*'
	for name; do
		# shellcheck disable=SC2231
		for part in "$folder"/[0-9][0-9]-$name.sh; do
			[ -f "$part" ] || die "no part '$name': see $folder"
			# shellcheck source=/dev/null
			. "$part"
		done
	done
}
