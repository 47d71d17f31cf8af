#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0-only
# compare.sh TREE STEPS SEED...
# compare.sh TREE STEPS --for SECONDS FIRST_SEED
# Runs the random program bare, and then in each way with the usrcache that is built in TREE.
# It needs root, in a guest with two memory nodes. Prints TAP.
set -u

PROGRAM=/run/usrcache/differential/program
TREE=$1 STEPS=$2
shift 2
export LD_LIBRARY_PATH=$TREE/lib
cd "$(mktemp -d)" || exit
number=0 status=0

# trace WAY: runs the program, and leaves the outcome of its steps in the file WAY.
trace() {
	local launcher=() interface=verbs remote=(exact pages)

	case $1 in
	launcher) launcher=("$TREE/bin/usrcache" run --) ;;
	cache) launcher=("$TREE/bin/usrcache" run --cache --) ;;
	remote) launcher=("$TREE/bin/usrcache" run "--remote=${remote[SEED / 32 % 2]}" --) ;;
	library | blind) interface=$1 ;;
	esac
	timeout -s KILL $((60 + STEPS / 2)) "${launcher[@]}" "$PROGRAM" "$SEED" "$STEPS" "$interface" >"$1" ||
		echo "ended with status $?" >>"$1"
}

# Prints the first faults in a way's trace. A cache that never had a hit has not been tested.
faults() {
	awk -F ': ' -v way="$1" '
		NR == FNR { bare[$1] = $2; next }
		END { if (!finished) print "the program did not reach its end" }
		$1 == "hits" { finished = 1; if (!$2 && way !~ /bare|launcher/) print "no hits"; next }
		$2 != "ok" && (bare[$1] == "ok" || /WRONG|ended with/) && ++count[substr($1, index($1, " ")), $2] <= 2
	' bare "$1"
}

# Prints the kinds of step that a way had to try again, where the bare run did not.
retried() {
	awk -F ': ' '
		NR == FNR { bare[$1] = $0; next }
		$3 == "tried again" && bare[$1] == $1 ": ok" { print substr($1, index($1, " ") + 1) }
	' bare "$1" | sort -u
}

# The kernel fails a first attempt now and then by itself. It is a fault if a second run shows it too.
repeated_retries() {
	local first

	first=$(retried "$1")
	[ -n "$first" ] || return
	echo "# $1 had to try again in: $(xargs <<<"$first")" >&3
	trace "$1"
	faults "$1"
	retried "$1" | grep -Fx "$first" | sed 's/$/: a first attempt failed, in two runs/'
}

# report NAME COMMAND...
report() {
	"${@:2}" || { printf 'not '; status=1; }
	echo "ok $((number += 1)) seed $SEED: $1"
}

is_sound() { ! { faults "$1"; repeated_retries "$1"; } | sed 's/^/# step /' | grep .; } 3>&1
has_wrong_bytes() { faults "$1" | grep -q 'replace_pages: WRONG RESULT'; }

compare() {
	local way

	for way in bare launcher cache remote library; do
		trace $way
		report $way is_sound $way
	done
	echo "# $(grep -c ': ok' bare) of $STEPS steps succeed bare; $(grep ^hits cache library | xargs)"
}

if [ "$1" = --for ]; then
	for ((SEED = $3; SECONDS < $2; SEED++)); do compare; done
else
	for SEED; do compare; done
fi
# This seed sets no limit, at which a blind cache would be killed before it sent old bytes.
SEED=0 STEPS=100
trace blind
report "a cache that is told of no change is caught" has_wrong_bytes blind
echo "1..$number"
[ $status = 0 ]
