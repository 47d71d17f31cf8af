# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#: ./run test-compat
#:     Runs the examples of release 1.1.0 on today's module, over today's libraries and
#:     over its own. The release comes from git's history or USRCACHE_RELEASE_DIR.

# shellcheck source=selftests/compat/release.sh
. "$TOP/selftests/compat/release.sh"

[ $# = 0 ] || die "usage: $(usage "$COMMAND" | sed -n 1p)"

EXAMPLES=(demo peer freelist freelist_huge libfabric path unmodified)
LIBRARIES=(libusrcache{,-verbs,-path,-fabric,-preload}.so usrcache/xpmem/libxpmem.so.0)

build_xpmem_program() {
	"${CC:-cc}" -O2 -I"$(release_source)/plugins/xpmem" -o "$RELEASE_BUILD/examples/xpmem" \
		"$TOP/selftests/compat/xpmem.c" "$RELEASE_BUILD/lib/usrcache/xpmem/libxpmem.so.0"
}

# The examples look for libraries in ../lib, so a copy of them goes beside today's.
make_tree_of_today() {
	rm -rf "$COMPAT/today"
	mkdir "$COMPAT/today"
	cp -R "$RELEASE_BUILD/examples" "$COMPAT/today"
	ln -s ../../lib "$COMPAT/today/lib"
}

need_guest
need_every_library
unset LD_LIBRARY_PATH LD_PRELOAD

say "building today's libraries and release $RELEASE_VERSION"
build "${LIBRARIES[@]/#/$BUILD/lib/}"
build_release "${LIBRARIES[@]/#/$RELEASE_BUILD/lib/}" "${EXAMPLES[@]/#/$RELEASE_BUILD/examples/}"
build_xpmem_program
make_tree_of_today

say "testing against release $RELEASE_VERSION"
suite compat guest "$TOP/selftests/compat/in-guest" /run/usrcache/compat/{today,"$RELEASE_VERSION"}
summary
