# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# Running a job alone and under the guard, and reading its report.

# shellcheck source=selftests/runtimes/cases.sh
. "$(dirname "${BASH_SOURCE[0]}")/cases.sh"
# shellcheck source=selftests/runtimes/stacks.sh
. "$(dirname "${BASH_SOURCE[0]}")/stacks.sh"

REPORTS=/tmp/reports
GUARD=("$USRCACHE" run --report "$REPORTS")

# job COMMAND...: runs it on the stack in use, keeps what it prints in /tmp/output, and shows that.
job() {
	local status=0

	rm -rf $REPORTS
	timeout -k 5 240 "${MPIRUN[@]}" "$@" >/tmp/output 2>&1 || status=$?
	sed '/ bytes, /d' /tmp/output | head -n 20 || true
	return $status
}

guarded() { job "${GUARD[@]}" --require -- "$@"; }

# fails_with STATUS COMMAND...
fails_with() {
	local status=0

	"${@:2}" || status=$?
	[ $status = "$1" ]
}

said() { grep -qx -- "$1" /tmp/output; }

# report CONDITION: the job's report meets it, in the language of jq.
report() {
	"$USRCACHE" report --json $REPORTS >/tmp/report
	jq -e "$1" /tmp/report >/dev/null || { cat /tmp/report; return 1; }
}

# node_total NAME [LABELS]: prints the sum of that counter's series, or of those whose labels match.
node_total() {
	"$USRCACHE" metrics | awk -v series="^usrcache_$1_total[{]${2:-}" '$0 ~ series { sum += $NF } END { print sum }'
}

# protected_from HITS: so many were prevented, and every cache of the stack was found and guarded.
protected_from() {
	local found

	report ".protected == true and .stale_hits_prevented == $1 and all(.caches[]; .guarded)"
	found=$(jq -r '[.caches[] | "\(.runtime) \(.version)"] | sort | join(",")' /tmp/report)
	# shellcheck disable=SC2053
	[[ $found == $CACHES ]] || { echo "found $found"; return 1; }
}

# unprotected RUNTIME REASON
unprotected() {
	report ".protected == false and
		any(.caches[]; .runtime == \"$1\" and (.guarded | not) and (.why | test(\"$2\")))"
}
