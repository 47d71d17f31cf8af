# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# "usrcache evidence", as installed, on soft-RoCE.

# evidence_in_guest PART [GUEST OPTION...]
evidence_in_guest() {
	local test=$TOP/selftests/evidence/evidence_test.sh results=$BUILD/evidence/$1

	rm -rf "$results"
	guest --timeout 300 --results "$results" "${@:2}" "$test" record "$1" /results
	"$test" judge "$1" "$results"
}

need_guest
need jq:jq
say "usrcache evidence"
rm -rf "$BUILD/evidence/installed"
build "$BUILD/evidence/faulty" install-lib DESTDIR="$BUILD/evidence/installed"
start_suite "evidence as a user" evidence_in_guest user --user
start_suite "evidence on other nodes" evidence_in_guest nodes
finish_suite "evidence as a user"
finish_suite "evidence on other nodes"
