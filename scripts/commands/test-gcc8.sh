# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#: ./run test-gcc8 [RDMA_CORE_PREFIX]
#:     Builds the libraries and the command as RHEL 8 would, with gcc 8 against glibc 2.28,
#:     and runs them on that glibc. The default rdma-core is conda-forge's 53. Then runs
#:     programs on glibc 2.17 and 2.28, with the preloaded libraries of the usual build.

# shellcheck source=selftests/runtimes/packages.sh
. "$TOP/selftests/runtimes/packages.sh"

TOOLCHAIN=$CACHE/gcc-8.5-glibc-2.28-rdma-core-53
TRIPLET=x86_64-conda-linux-gnu
SYSROOT=$TOOLCHAIN/prefix/$TRIPLET/sysroot
OUT=$BUILD/gcc8

[ $# -le 1 ] || die "usage: $(usage "$COMMAND" | sed -n 1p)"
[ "$(uname -m)" = x86_64 ] || die "this toolchain is for x86-64"
RDMA_CORE=$(realpath -m "${1:-$TOOLCHAIN/prefix}")

fetch_toolchain() {
	command -v micromamba >/dev/null || die "put micromamba on PATH"
	say "fetching conda-forge's gcc 8, glibc 2.28 and rdma-core into $1"
	quietly micromamba create -y -r "$1/mamba" -p "$1/prefix" --override-channels \
		-c conda-forge gcc_impl_linux-64=8.5 sysroot_linux-64=2.28 rdma-core=53
	rm -rf "$1/mamba"
}

# borrow PACKAGE LIBDIR HEADER...
# Offers one library to the build. Its own .pc file would not do: for a library of the
# host, that would also put the host's glibc headers on the include path.
borrow() {
	local package=$1 libdir=$2 deps=$OUT/deps folder

	folder=$deps/include/$(basename "$(dirname "$3")")
	mkdir -p "$folder"
	ln -sf "${@:3}" "$folder"
	ln -s "$libdir/$package".so* "$deps/lib"
	printf '%s\n' "Name: $package" 'Description: borrowed' \
		"$(grep '^Version:' "$libdir/pkgconfig/$package.pc")" "Cflags: -I$deps/include" \
		"Libs: -L$deps/lib -l${package#lib}" >"$deps/lib/pkgconfig/$package.pc"
}

host_folder() { pkg-config --variable="$2" "$1"; }

builds_without_a_warning() {
	rm -rf "$OUT"
	mkdir -p "$OUT"/deps/{include,lib/pkgconfig}
	ln -s "$TOOLCHAIN"/prefix/lib/libnl-*.so.* "$OUT/deps/lib"
	borrow libibverbs "$RDMA_CORE/lib" "$RDMA_CORE"/include/infiniband/*.h
	borrow libibumad "$RDMA_CORE/lib" "$RDMA_CORE"/include/infiniband/umad*.h
	borrow libmnl "$(host_folder libmnl libdir)" "$(host_folder libmnl includedir)"/libmnl/*.h
	borrow libfabric "$(host_folder libfabric libdir)" \
		"$(host_folder libfabric includedir)"/rdma/{fabric.h,fi_*.h,providers}
	PKG_CONFIG_PATH='' PKG_CONFIG_LIBDIR=$OUT/deps/lib/pkgconfig \
		make -C "$TOP" -s -j"$JOBS" O="$OUT" WERROR=1 OPENMPI_INCLUDE= \
		CC="$TOOLCHAIN/prefix/bin/$TRIPLET-gcc" AR="$TOOLCHAIN/prefix/bin/$TRIPLET-ar" \
		CFLAGS='-O2 -D_FORTIFY_SOURCE=2' LDFLAGS="-Wl,-z,defs,-rpath-link,$OUT/deps/lib" \
		lib "$OUT"/examples/{peer,unmodified} | tee "$OUT/messages"
	! grep -E '^Skipping .*(libibverbs|libibumad|libmnl|libfabric)' "$OUT/messages"
}

# The loader of glibc 2.28 refuses a program that needs a symbol of a later one.
on_old_glibc() {
	LD_BIND_NOW=1 "$SYSROOT/lib64/ld-linux-x86-64.so.2" --inhibit-cache \
		--library-path "$SYSROOT/lib64:$OUT/lib:$OUT/deps/lib" "$@"
}

runs_on_old_glibc() {
	on_old_glibc --list "$OUT/bin/usrcache" | grep -F "libc.so.6 => $SYSROOT/"
	on_old_glibc "$OUT/bin/usrcache" --version
	on_old_glibc "$OUT/bin/usrcache" ps
	on_old_glibc "$OUT/libexec/usrcache/usrcache-path" --help
	on_old_glibc "$OUT/libexec/usrcache/usrcache-evidence" --help
	on_old_glibc "$OUT/examples/peer"
}

guard_loads_on_old_glibc() {
	USRCACHE_RUN_STATS=1 LD_PRELOAD=$OUT/lib/libusrcache-guard.so \
		on_old_glibc "$OUT/bin/usrcache" --version 2>&1 | grep 'had no cache'
}

# Before glibc 2.36, dlsym(RTLD_NEXT) finds a symbol's oldest version, and not its default.
preload_serves_on_old_glibc() {
	guest env USRCACHE_RUN_STATS=1 LD_PRELOAD="$OUT/lib/libusrcache-preload.so" \
		"$SYSROOT/lib64/ld-linux-x86-64.so.2" --inhibit-cache --library-path "$SYSROOT/lib64:$RDMA_CORE/lib" \
		"$OUT/examples/unmodified" | tee "$OUT/unmodified"
	grep -q ' 0 corrupted' "$OUT/unmodified"
	grep -Eq ' hits=[1-9]' "$OUT/unmodified"
}

# glibc has had getrandom() since 2.25.
a_newer_symbol_stops_the_build() {
	local guard=$BUILD/glibc-2.17/too-new.so

	rm -f "$guard"
	if build GUARD="$guard" LDFLAGS=-Wl,-u,getrandom "$guard" 2>"$OUT/refusal"; then return 1; fi
	grep 'lacks GLIBC_2.25: getrandom$' "$OUT/refusal"
}

# The guest's programs are built against glibc 2.17, and its usrcache against this machine's.
guarded_on_older_glibc() {
	local oldest ucx out=$BUILD/glibc-2.17

	oldest=$(conda_package sysroot_linux-64 2.17)/$TRIPLET/sysroot
	ucx=$(conda_package ucx 1.19)
	build lib
	PKG_CONFIG_PATH='' PKG_CONFIG_LIBDIR=$ucx/lib/pkgconfig build O="$out" WERROR= \
		CC="$TOOLCHAIN/prefix/bin/$TRIPLET-gcc --sysroot=$oldest" LDFLAGS=-Wl,--allow-shlib-undefined \
		"$out"/{runtimes/loader,glibc/resend.so,examples/unmodified}
	guest env GLIBC_2_17="$oldest/lib64" GLIBC_2_28="$SYSROOT/lib64" OLDER_UCX="$ucx" \
		"$TOP/selftests/glibc/guarded.sh"
}

need_every_library
need jq:jq
cached "$TOOLCHAIN" fetch_toolchain
say "gcc 8 and glibc 2.28"
check "gcc 8 builds it" builds_without_a_warning
check "it runs on glibc 2.28" runs_on_old_glibc
check "the guard library loads there" guard_loads_on_old_glibc
check "the preload library serves there" preload_serves_on_old_glibc
check "a newer symbol stops the build" a_newer_symbol_stops_the_build
suite "programs on their own older glibc" guarded_on_older_glibc
summary
