# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# The library's own tests, which need no module, under the sanitizers.

# sanitized NAME SANITIZERS: builds and runs everything in lib/tests.
sanitized() {
	local out=$BUILD/$1 source name

	build O="$out" SANITIZE="$2" host-tests
	for source in "$TOP"/lib/tests/*_test.c; do
		name=$(basename "$source" _test.c)
		# This gcc's sanitizers cannot cope with newer kernels' address randomness.
		suite "$1 $name" setarch -R "$out/tests/${name}_test"
	done
}

export ASAN_OPTIONS=abort_on_error=1 UBSAN_OPTIONS=abort_on_error=1:print_stacktrace=1
export TSAN_OPTIONS=halt_on_error=1:abort_on_error=1:die_after_fork=0
say "library tests on the host"
sanitized asan address,undefined
sanitized tsan thread
