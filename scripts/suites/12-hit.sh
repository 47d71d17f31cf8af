# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# A handle's hit is inlined, and hits stay short. Nothing is timed: the guest counts instructions.

# The object must define no function of ours, and call only the two slow paths.
hit_is_inlined() {
	local language level

	for language in 'gcc -xc' 'g++ -xc++'; do
		for level in -O0 -O1 -O2 -O3 -Os; do
			$language $level -I"$TOP/lib/include" -c -o "$BUILD/two_hits.o" \
				"$TOP/selftests/interface/two_hits.c"
			nm -PC "$BUILD/two_hits.o" | grep '^usrcache_' | cut -d' ' -f1,2 |
				diff - <(printf 'usrcache_local_%s_slow U\n' get put)
		done
	done
}

# takes_at_most PROGRAM COUNT: for a get and a put in one region, with the loop.
takes_at_most() {
	guest --count "/run/usrcache/bench/$1" count |
		awk -F'\t' -v most="$2" '{ print } $1 == "1 region" { ok = $2 + 0 < most + 0.5 } END { exit !ok }'
}

say "the hit"
need g++:g++
build "$BUILD"/bench/hit_{local,usrcache}
check "a handle's hit is inlined" hit_is_inlined
check "an inlined hit takes 30 instructions" takes_at_most hit_local 30
check "a called hit takes 80 instructions" takes_at_most hit_usrcache 80
