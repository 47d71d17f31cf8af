# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# Gets and builds the release that "./run test-compat" tests against.

RELEASE_VERSION=1.1.0
RELEASE_COMMIT=9bcea0d3b2004f95601611f79a4aa67397b142cb

COMPAT=$BUILD/compat
RELEASE_BUILD=$COMPAT/$RELEASE_VERSION

version_of() { sed -n 's/^VERSION := //p' "$1/Makefile"; }

has_release() { git -C "$1" cat-file -e "$RELEASE_COMMIT^{commit}" 2>/dev/null; }

# A shallow clone is left as it is: the history goes into a scratch clone of its origin.
unpack_release() {
	local dir=$1 repository=$TOP origin

	need git:git
	if ! has_release "$TOP" && [ -e "$TOP/.git" ] &&
		origin=$(git -C "$TOP" remote get-url origin 2>/dev/null); then
		say "this clone lacks the release: fetching it from $origin"
		repository=$dir/history.git
		git clone -q --bare "$origin" "$repository" || true
	fi
	has_release "$repository" || die "commit $RELEASE_COMMIT is not in this tree's history:" \
		"run 'git fetch --unshallow', or unpack usrcache $RELEASE_VERSION and set" \
		"USRCACHE_RELEASE_DIR to its folder"
	git -C "$repository" archive "$RELEASE_COMMIT" | tar -x -C "$dir"
	rm -rf "$dir/history.git"
}

# Prints the folder of the release's source.
release_source() {
	local dir=$CACHE/release-${RELEASE_COMMIT::12}

	if [ -n "${USRCACHE_RELEASE_DIR:-}" ]; then
		dir=$(realpath "$USRCACHE_RELEASE_DIR")
	else
		cached "$dir" unpack_release
	fi
	[ "$(version_of "$dir")" = $RELEASE_VERSION ] || die "$dir is not usrcache $RELEASE_VERSION"
	echo "$dir"
}

# build_release [MAKE ARGUMENT...]: with its own Makefile, and nothing written to its tree.
build_release() {
	local source

	source=$(release_source)
	quietly make -C "$source" -j"$JOBS" O="$RELEASE_BUILD" CFLAGS=-O2 "$@"
}
