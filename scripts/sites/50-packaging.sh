# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# The folder for jobs' reports, and the recipes for Spack and EasyBuild.

# shellcheck source=packaging/package.sh
. "$TOP/packaging/package.sh"

spool_is_made_and_keeps_its_reports() {
	local root=$BUILD/destdir-spool spool settings tmpfiles

	need systemd:systemd-tmpfiles
	spool=$root/var/spool/usrcache
	settings=(DESTDIR="$root" prefix=/usr)
	tmpfiles=(as_root systemd-tmpfiles --root "$root")
	as_root rm -rf "$root"
	build "${settings[@]}" install-config
	[ "$(stat -c %a "$spool")" = 1777 ]

	# A diskless node boots with an empty /var.
	rm -r "${root:?}/var"
	as_root chown -R root "$root"
	"${tmpfiles[@]}" --create
	[ "$(stat -c '%a %u %g' "$spool")" = '1777 0 0' ]
	touch "$spool/report"
	"${tmpfiles[@]}" --boot --remove --clean --create
	as_root chown -R "$(id -u)" "$root"
	build "${settings[@]}" uninstall
	find "$root" ! -type d | diff - <(echo "$spool/report")
}

recipes_have_this_version() {
	local spack=$TOP/packaging/spack/spack_repo/usrcache/packages/usrcache/package.py

	grep -F "version(\"$VERSION\")" "$spack"
	grep -F "/${TARBALL##*/}\"" "$spack"
	grep -Fx "version = '$VERSION'" "$TOP/packaging/easybuild/usrcache-$VERSION.eb"
}

check "the spool keeps its reports" spool_is_made_and_keeps_its_reports
check "the recipes' version" recipes_have_this_version
