# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# A stock Open MPI 5 and its internal headers, unpacked in the cache and never installed.

# fetch_conda_package DIR NAME=VERSION
fetch_conda_package() {
	command -v micromamba >/dev/null || die "put micromamba on PATH"
	say "fetching conda-forge's $2 into $1"
	quietly micromamba create -y -r "$1/mamba" -p "$1/prefix" --override-channels -c conda-forge "$2"
	rm -rf "$1/mamba"
}

fetch_openmpi_headers() {
	local dir=$1 apt=$1/apt deb

	need_debian_archive "set OPENMPI_PREFIX to an Open MPI built --with-devel-headers"
	say "fetching Open MPI's internal headers from Debian 13 into $dir"
	suite_apt_init "$apt" trixie "$(dpkg --print-architecture)" 'deb deb-src'
	mkdir -p "$dir/include"
	cd "$apt" || return
	suite_apt "$apt" quietly apt_get download libopenmpi-dev libpmix-dev libhwloc-dev libevent-dev
	suite_apt "$apt" quietly apt_get source --download-only openmpi
	for deb in *.deb; do
		dpkg -x "$deb" .
	done
	cp -RL usr/lib/*/openmpi/include/openmpi usr/lib/*/pmix2/include/* \
		usr/include/{hwloc*,ev*} usr/include/*/hwloc "$dir/include"
	# The package leaves these out, although its other headers include them.
	tar -C "$dir/include/openmpi" --strip-components=1 --wildcards \
		-xf openmpi_*.orig.tar.* '*/opal/mca/threads/pthreads/*.h'
	cd "$dir" && rm -r "$apt"
}

# Prints the prefix, or says why there is none and fails.
openmpi_prefix() {
	local prefix=${OPENMPI_PREFIX:-$CACHE/openmpi-5.0/prefix}

	if [ -z "${OPENMPI_PREFIX:-}" ] && [ ! -e "$CACHE/openmpi-5.0/.complete" ]; then
		command -v micromamba >/dev/null ||
			die "set OPENMPI_PREFIX to an Open MPI 5.0, or put micromamba on PATH"
		cached "$CACHE/openmpi-5.0" fetch_conda_package openmpi=5.0
	fi
	[[ $("$prefix/bin/ompi_info" --version 2>&1) == 'Open MPI v5.0.'* ]] ||
		die "$prefix holds no Open MPI 5.0"
	realpath "$prefix"
}

# openmpi_include PREFIX: prints the folders that the component needs on its include path.
openmpi_include() {
	local ours=$CACHE/openmpi-5.0-headers

	if [ -e "$1/include/openmpi/opal/mca/smsc/smsc.h" ]; then
		echo "$1/include"
	else
		need xz-utils:xz
		cached "$ours" fetch_openmpi_headers
		echo "$1/include $ours/include"
	fi
}

# conda-forge has the OSU benchmarks only inside its MVAPICH. They run here over mpich_abi.c.
fetch_osu() {
	say "fetching the OSU benchmarks of conda-forge's MVAPICH into $1"
	quietly micromamba create -y -r "$1/mamba" -p "$1/prefix" --override-channels \
		-c conda-forge --no-deps 'mvapich=4.1'
	mv "$1"/prefix/libexec/osu-micro-benchmarks/mpi/* "$1"
	rm -rf "$1/mamba" "$1/prefix"
}

# Prints their folder, or says why there is none and fails.
osu_benchmarks() {
	[ -e "$CACHE/osu-mvapich-4.1/.complete" ] || command -v micromamba >/dev/null ||
		die "put micromamba on PATH, for the OSU benchmarks"
	cached "$CACHE/osu-mvapich-4.1" fetch_osu
	echo "$CACHE/osu-mvapich-4.1"
}
