# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# The module with parts left out. "./run test-runtimes" has it guard a runtime too.

# shellcheck source=scripts/parts.sh
. "$TOP/scripts/parts.sh"

# build_is_refused MESSAGE OPTION...
build_is_refused() {
	local output

	if output=$(build_with_options module "${@:2}" 2>&1); then return 1; fi
	grep -F "usrcache: $1" <<<"$output"
}

bad_options_are_refused() {
	build_is_refused "CONFIG_USRCACHE_GRANTS must be y or n, not 'no'" CONFIG_USRCACHE_GRANTS=no
	build_is_refused "CONFIG_USRCACHE_SHARES must be y or n, not ''" CONFIG_USRCACHE_SHARES=
	build_is_refused 'CONFIG_USRCACHE_SHARE is not an option' CONFIG_USRCACHE_SHARE=n
	build_is_refused 'CONFIG_USRCACHE_SHARES=y needs' CONFIG_USRCACHE_{GRANTS=n,SHARES=y}
}

# The last build that succeeded was of watches alone.
install_keeps_the_options() {
	local root=$BUILD/parts/root

	rm -rf "$root"
	build_with_options install-module DESTDIR="$root"
	[ "$(modinfo -F parts "$root"/lib/modules/*/updates/usrcache/usrcache.ko*)" = watches ]
}

# Every kselftest in selftests/cache but clients_test, whose fixture needs grants.
cache_tests_on_watches_alone() {
	local source chosen=()

	for source in "$TOP"/selftests/cache/*_test.c; do
		[[ $source == */clients_test.c ]] || chosen+=(-t "usrcache:$(basename "$source" .c)")
	done
	guest --numa "${WITH_MODULE[@]}" watches env USRCACHE_TEST_DEATHS=5000 \
		/run/usrcache/kselftest/run_kselftest.sh "${chosen[@]}"
}

need jq:jq 'libmnl-dev:<libmnl/libmnl.h>'
say "the module with parts left out"
build_selftests
build "$BUILD"/{bin/usrcache,examples/peer,tool/{holder,refusals}}
build_partial_modules
check "bad build options" bad_options_are_refused
check "an install keeps the options" install_keeps_the_options
suite "what a module lacks" guest "$TOP/selftests/tool/parts_test.sh"
# selftests/expected-skips goes by the name's beginning.
suite "6.12 root: watches alone" cache_tests_on_watches_alone
