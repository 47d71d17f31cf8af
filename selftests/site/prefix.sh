# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# What the parts of "./run test-site" share on the host: an installed usrcache, and a job.

# Where the guest sees what site_install has installed. The paths in the files are the guest's.
SITE_PREFIX=/run/usrcache/site/opt/usrcache

# site_install: installs under SITE_PREFIX, with the node's configuration in $BUILD/site/etc.
site_install() {
	local stage=$BUILD/site.stage

	need_every_library
	need libopenmpi-dev:mpicc openmpi-bin:mpirun 'libucx-dev:<ucp/api/ucp.h>' jq:jq
	rm -rf "$stage" "$BUILD/site"/{etc,opt}
	build DESTDIR="$stage" prefix=$SITE_PREFIX install-lib install-config "$BUILD/examples/mpi_stale"
	mkdir -p "$BUILD/site"
	mv "$stage/etc" "$stage/run/usrcache/site/opt" "$BUILD/site"
	rm -r "$stage"
}

fetch_unpacked() {
	need_debian_archive "so do ${*:2}"
	unpack_packages "$@"
}

# unpacked PACKAGE...: prints a folder that holds their files. None of their services is started.
unpacked() {
	cached "$CACHE/unpacked-$1" fetch_unpacked "$@"
	echo "$CACHE/unpacked-$1"
}
