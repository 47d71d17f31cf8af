# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# What can be told of the packages and of "make install" without a node.

no_lintian_error() {
	need lintian:lintian
	lintian --allow-root --fail-on error "$PACKAGES"/deb/*.changes
}

# Lines of "PACKAGE FILE", in neither distribution's dialect, and without documents.
neutral() {
	sed -E 's/^([a-z-]*)1 /\1 /; s/-devel /-dev /; s/\.gz$//
		s, /usr/(lib64|lib/[^/]*-linux-gnu)/, /usr/lib/,; s, /lib/, /usr/lib/,' |
		grep -Ev ' /usr/(share/(doc|licenses|lintian)|lib/\.build-id|lib/debug)/' | sort
}

files_of_debs() {
	local deb

	for deb in "$PACKAGES"/deb/*.deb; do
		dpkg-deb --fsys-tarfile "$deb" | tar -t | sed "/\/$/d; s/^\./$(dpkg -f "$deb" Package) /"
	done | neutral
}

# files_of_rpms FOLDER
files_of_rpms() {
	rpm -qp --qf '[%{FILEMODES:perms} %{=NAME} %{FILENAMES}\n]' "$PACKAGES/$1"/*.rpm |
		sed -n 's/^[^d][^ ]* //p' | neutral
}

packages_own_the_spool() {
	dpkg-deb -c "$PACKAGES"/deb/usrcache-tools_*.deb | grep -x 'drwxrwxrwt root/root .* \./var/spool/usrcache/'
	rpm -qlvp "$PACKAGES"/rpm/usrcache-tools-[0-9]*.rpm | grep -xE 'drwxrwxrwt +[0-9]+ root +root .* /var/spool/usrcache'
}

rpms_have_the_same_split() {
	files_of_debs | grep -x 'libusrcache /usr/lib/libusrcache.so.1'
	diff <(files_of_debs) <(files_of_rpms rpm)
	# Those lists have no folders.
	packages_own_the_spool
}

libraries_do_not_need_the_module() {
	local package

	for package in "$PACKAGES"/deb/libusrcache*.deb; do
		dpkg -f "$package" Pre-Depends Depends Recommends
	done >"$LOGS/dependencies"
	rpm -qp --requires --recommends "$PACKAGES"/rpm/libusrcache*.rpm >>"$LOGS/dependencies"
	grep -q libibverbs "$LOGS/dependencies"
	! grep dkms "$LOGS/dependencies"
}

only_one_package_displaces_xpmem() {
	files_of_debs | grep -x 'libusrcache /usr/lib/usrcache/xpmem/libxpmem.so.0'
	files_of_debs | grep -v ' /usr/lib/usrcache/xpmem/' | grep xpmem | diff - <(printf 'usrcache-xpmem /usr/%s\n' \
		include/xpmem.h lib/libxpmem.so{,.0} lib/pkgconfig/cray-xpmem.pc | sort)
	dpkg -f "$PACKAGES"/deb/usrcache-xpmem_*.deb Conflicts | grep -w libxpmem
	rpm -qp --conflicts "$PACKAGES"/rpm/usrcache-xpmem-[0-9]*.rpm | grep -x libxpmem
	{
		dpkg-deb -I "$PACKAGES"/deb/libusrcache1_*.deb shlibs
		rpm -qp --provides "$PACKAGES"/rpm/libusrcache-{,devel-}[0-9]*.rpm
	} >"$LOGS/provides"
	! grep xpmem "$LOGS/provides"
}

a_real_xpmem_is_left_alone() {
	local root=$BUILD/destdir-xpmem files settings

	files=("$root"/usr/{include/xpmem.h,lib/libxpmem.so{,.0},lib/pkgconfig/cray-xpmem.pc})
	settings=(DESTDIR="$root" prefix=/usr)
	rm -rf "$root"
	build "${settings[@]}" install-xpmem install-xpmem-private
	ls "${files[@]}"
	build "${settings[@]}" uninstall-lib
	[ -z "$(find "$root" ! -type d)" ]

	echo real | tee "${files[@]}"
	if build "${settings[@]}" install-xpmem; then return 1; fi
	build "${settings[@]}" install-xpmem-private
	build "${settings[@]}" uninstall-lib
	[ "$(cat "${files[@]}" | grep -cx real)" = ${#files[@]} ]
}

# One build shows both: that for a diskless node of a distribution with an old libfabric.
rpms_build_with_old_libfabric_and_a_kmod() {
	local old=$BUILD/old-libfabric kernel

	kernel=$(kernel_dir 6.12)
	mkdir -p "$old"
	sed 's/^Version:.*/Version: 1.14.0/' "$(pkg-config --variable=pcfiledir libfabric)/libfabric.pc" \
		>"$old/libfabric.pc"
	PKG_CONFIG_PATH=$old make_rpm "$PACKAGES/diskless" -D 'optflags -O0' \
		-D "kernel $(cat "$kernel/release")" -D "kernel_dir $kernel/build"
}

only_libfabric_is_left_out() {
	files_of_rpms rpm | grep -x 'libusrcache-fabric /usr/lib/libusrcache-fabric.so.1'
	diff <(files_of_rpms rpm | grep -Ev 'usrcache[-_/]fabric') \
		<(files_of_rpms diskless | grep -v '^kmod-')
	! rpm -qp --requires "$PACKAGES"/diskless/*.rpm | grep fabric
}

kmod_is_complete_and_needs_no_compiler() {
	local root=$BUILD/kmod-rpm package release

	release=$(cat "$(kernel_dir 6.12)/release")
	package=$(echo "$PACKAGES/diskless/kmod-usrcache-$release-$VERSION"-*.rpm)
	rm -rf "$root"
	mkdir "$root"
	rpm2archive - <"$package" | tar -xz -C "$root"
	ls "$root"/usr/lib/{udev/rules.d/70-usrcache.rules,modules-load.d/usrcache.conf}
	modinfo -F vermagic "$root/lib/modules/$release"/updates/usrcache/usrcache.ko* | grep -F "$release "
	! rpm -qp --requires --recommends "$package" | grep -E 'dkms|gcc|make|devel'
}

# It is built in the checkout, but for a kernel and a libdir that are not this machine's.
destdir_is_honoured() {
	local root=$BUILD/destdir kernel settings

	kernel=$(kernel_dir 6.1)
	settings=(DESTDIR="$root" prefix=/opt/usrcache libdir=/opt/usrcache/lib64
		KDIR="$kernel/build" KMOD_DIR="$BUILD/kmod-kernel-6.1")
	rm -rf "$root"
	build "${settings[@]}" install
	ls "$root/lib/modules/$(cat "$kernel/release")"/updates/usrcache/usrcache.ko* \
		"$root"/etc/{udev/rules.d/70-usrcache.rules,{modules-load,tmpfiles}.d/usrcache.conf} \
		"$root"/{etc/cdi/usrcache.json,opt/usrcache/share/usrcache/alerts.yml} \
		"$root"/opt/usrcache/{lib64/libusrcache.so.1,share/man/man3/usrcache_get.3}
	"$root/opt/usrcache/bin/usrcache" --version
	grep -x libdir=/opt/usrcache/lib64 "$root/opt/usrcache/lib64/pkgconfig/usrcache.pc"
	grep -Fx 'set libdir {/opt/usrcache/lib64}' "$root/opt/usrcache/share/modulefiles/usrcache/$VERSION"
	build "${settings[@]}" uninstall
	! find "$root" ! -type d -o -name 'usrcache*' ! -path "$root/opt/usrcache" | grep .
}
