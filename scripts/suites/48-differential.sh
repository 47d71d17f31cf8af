# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# A random program must fare no worse with usrcache than bare. "./run soak" runs it at length.
# USRCACHE_TEST_SEED and USRCACHE_TEST_STEPS repeat one of the soak's runs.

need_guest
say "a random program, bare and with usrcache"
build differential-test
# A seed's low bits choose the program's limits. Between them these two have each on and off.
# shellcheck disable=SC2086
suite differential guest --numa "$TOP/selftests/differential/compare.sh" /run/usrcache \
	"${USRCACHE_TEST_STEPS:-300}" ${USRCACHE_TEST_SEED:-25 38}
