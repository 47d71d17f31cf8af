# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Kernels for the guest, unpacked or built in the cache and never installed.
#
# A kernel's folder holds vmlinuz, "build" (its KDIR), and "release" (uname -r).
# Its modules, if it has any, are under lib/modules.

# The names that --kernel takes, apart from "debug".
# shellcheck disable=SC2034
STOCK_KERNELS=(6.1 6.12)

# apt_dependency PACKAGE REGEX: the first of its dependencies that matches.
apt_dependency() {
	apt-cache depends "$1" | awk -v re="$2" '/Depends:/ && $2 ~ re && !n++ { print $2 }'
}

# unpack_packages DIR PACKAGE...
unpack_packages() {
	local dir=$1 deb

	shift
	say "downloading into $dir, not installing: $*"
	(cd "$dir" && quietly apt-get download "$@")
	for deb in "$dir"/*.deb; do
		dpkg -x "$deb" "$dir"
		rm "$deb"
	done
}

need_debian_archive() {
	is_debian_12 || die "the guest's kernels come from Debian 12's archive: $1"
	apt_update_once
}

fetch_stock_kernel() {
	local dir=$1 meta=$2 headers release

	need_debian_archive "give --kernel a folder instead (see DEVELOPERS.md)"
	headers=$(apt_dependency "$meta" '^linux-headers-')
	[ -n "$headers" ] || die "apt does not know $meta; is bookworm-security among its sources?"
	release=${headers#linux-headers-}
	unpack_packages "$dir" "linux-image-$release" "$headers" \
		"$(apt_dependency "$headers" '-common$')" \
		"$(apt_dependency "$headers" '^linux-kbuild-')"

	sed -i "s|/usr/src/|$dir/usr/src/|" "$dir/usr/src/$headers/Makefile"
	[ -d "$dir/lib/modules" ] || { mkdir -p "$dir/lib"; ln -s ../usr/lib/modules "$dir/lib/"; }
	depmod -b "$dir" "$release"
	ln -s "boot/vmlinuz-$release" "$dir/vmlinuz"
	ln -s "usr/src/$headers" "$dir/build"
	echo "$release" >"$dir/release"
}

fetch_kernel_source() {
	local dir=$1

	need_debian_archive "set KSRC to an unpacked Linux 6.12 source tree"
	unpack_packages "$dir" linux-source-6.12
	tar -C "$dir" --strip-components=1 -xf "$dir/usr/src/linux-source-6.12.tar.xz"
	rm -r "$dir/usr/src" "${dir:?}/usr/share"
}

# Prints the source tree that has the kselftest harness and checkpatch.
kernel_source() {
	if [ -n "${KSRC:-}" ]; then
		echo "$KSRC"
		return
	fi
	need xz-utils:xz
	cached "$CACHE/source-6.12" fetch_kernel_source
	echo "$CACHE/source-6.12"
}

build_debug_kernel() {
	local dir=$1 fragment=$2 source dropped

	need flex:flex bison:bison bc:bc 'libelf-dev:<libelf.h>'
	source=$(kernel_source)
	say "building the debug kernel in $dir (once; about 20 minutes on two cores)"
	quietly make -C "$source" O="$dir/build" KCONFIG_ALLCONFIG="$fragment" allnoconfig
	dropped=$(grep '^CONFIG' "$fragment" | grep -vxFf "$dir/build/.config" || true)
	[ -z "$dropped" ] || die "the kernel's configuration dropped: $dropped"
	quietly make -C "$dir/build" -j"$JOBS" bzImage modules
	ln -s build/arch/x86/boot/bzImage "$dir/vmlinuz"
	cp "$dir/build/include/config/kernel.release" "$dir/release"
}

# kernel_dir NAME: prints the kernel's folder, filling it first if need be.
kernel_dir() {
	local dir=$CACHE/kernel-$1 fragment=$TOP/selftests/guest/debug.config

	need kmod:depmod xz-utils:xz pahole:pahole
	case $1 in
	6.1) cached "$dir" fetch_stock_kernel linux-headers-amd64 ;;
	6.12) cached "$dir" fetch_stock_kernel linux-headers-6.12-amd64 ;;
	debug)
		dir=$dir-$(grep '^CONFIG' "$fragment" | sha256sum | cut -c-12)
		cached "$dir" build_debug_kernel "$fragment"
		;;
	*)
		[ -e "$1/vmlinuz" ] || die "no kernel '$1': use 6.1, 6.12, debug or a folder"
		dir=$(realpath "$1")
		;;
	esac
	echo "$dir"
}
