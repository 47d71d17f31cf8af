# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# The usrcache command, against the module and soft-RoCE.

command_in_guest() {
	local test=$TOP/selftests/tool/command_test.sh results=$BUILD/tool/results

	rm -rf "$results"
	guest --timeout 180 --results "$results" "$test" record /results
	"$test" judge "$results"
}

need_guest
need jq:jq
say "the usrcache command"
build "$BUILD/bin/usrcache"
mkdir -p "$BUILD/tool"
suite "usrcache command" command_in_guest
