# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Modules with parts left out, for lint and the tests.

# One folder serves every choice, since a change of options compiles only three files.
PARTS_STAGE=$BUILD/kmod-parts

# build_with_options [MAKE ARGUMENT...]: for 6.12.
build_with_options() { build_for "$(kernel_dir 6.12)" KMOD_DIR="$PARTS_STAGE" "$@"; }

# Makes no-shares.ko and watches.ko in $BUILD/parts.
build_partial_modules() {
	mkdir -p "$BUILD/parts"
	build_with_options module CONFIG_USRCACHE_SHARES=n
	cp "$PARTS_STAGE/usrcache.ko" "$BUILD/parts/no-shares.ko"
	build_with_options module CONFIG_USRCACHE_GRANTS=n
	cp "$PARTS_STAGE/usrcache.ko" "$BUILD/parts/watches.ko"
}

# guest "${WITH_MODULE[@]}" NAME COMMAND...: runs the command with NAME.ko in place of the whole module.
# shellcheck disable=SC2016,SC2034
WITH_MODULE=(sh -ec 'rmmod usrcache; insmod "/run/usrcache/parts/$0.ko"; exec "$@"')
