# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# What an admin and a user do on the node, by docs/install.md. Prints TAP.

export PATH=/usr/local/bin:/usr/sbin:/usr/bin HOME=/root DEBIAN_FRONTEND=noninteractive
VERSION=$(cat /results/version)
CLONE=/root/usrcache
STEPS=0

step() {
	local start=$SECONDS result=ok

	(set -eo pipefail; "$@") 2>&1 </dev/null | sed 's/^/# | /'
	[ "${PIPESTATUS[0]}" = 0 ] || result='not ok'
	echo "$result $((++STEPS)) $* ($((SECONDS - start)) s)"
}

# A negated command would not stop a step.
fails() { if "$@"; then return 1; fi; }
as_user() { runuser -u user -- env -C /home/user HOME=/home/user "$@"; }
other_kernel() { find /lib/modules/ -mindepth 1 -maxdepth 1 ! -name "$(uname -r)" -printf %f; }

# DKMS makes itself a signing key on first use.
list_files() {
	find /etc /usr /var/lib/dkms -path '/usr/src/linux-*' -prune -o \
		\( ! -type d -o -name '*usrcache*' \) ! -name 'mok.*' -print | sort
}

nothing_is_installed() {
	list_files >/root/files
	fails grep -i usrcache /root/files
}

nothing_is_left() {
	list_files | diff /root/files -
	fails modprobe usrcache
	fails modprobe -n -S "$(other_kernel)" usrcache
	ldconfig -p | fails grep usrcache
}

start_soft_roce() {
	modprobe -a dummy crc32_generic rdma_rxe ib_uverbs
	ip link add roce0 up type dummy
	ip address add 192.0.2.1/24 dev roce0
	rdma link add rxe0 type rxe netdev roce0
	udevadm settle
	# The distribution's rdma-core, which is not installed here, has rules for this.
	chmod 666 /dev/infiniband/uverbs0
}

status_says_to_load_the_module() {
	fails usrcache status >/tmp/status
	grep 'modprobe usrcache' /tmp/status
}

node_is_ready() {
	udevadm settle
	[ "$(cat /sys/module/usrcache/version)" = "$VERSION" ]
	[ "$(stat -c %a /dev/usrcache)" = 666 ]
	# The module asks for that mode too, so see that the rule alone gives it.
	chmod 600 /dev/usrcache
	udevadm trigger --settle --action=add /dev/usrcache
	[ "$(stat -c %a /dev/usrcache)" = 666 ]
	as_user usrcache status
}

# user_builds_and_runs EXAMPLES
user_builds_and_runs() {
	install -o user -m 644 -t /home/user "$1"/{demo.c,workload.[ch],loopback.[ch],peer.c}
	# shellcheck disable=SC2016
	as_user sh -ex -c '
		cc -o demo demo.c workload.c loopback.c $(pkg-config --cflags --libs usrcache-verbs)
		./demo
		cc -static -o peer peer.c $(pkg-config --static --cflags --libs usrcache)
		./peer | grep "through the module"
		pkg-config --exists --print-errors usrcache-path usrcache-fabric usrcache-gpu cray-udreg'
}

# The installed command must find both libraries and "usrcache report" from where it is.
user_runs_and_reports() {
	as_user usrcache run --require --report job true
	as_user usrcache report job | grep '^1 of 1 process had no cache'
	as_user usrcache run --require --cache --report job true
	as_user usrcache report job | grep '^1 of 2 processes made no call'
}

# The program is built against the private copy, and finds it only through the launcher.
user_runs_with_xpmem() {
	printf '#include <xpmem.h>\nint main(void) { return xpmem_version() < 0; }\n' >/home/user/xpmem.c
	# shellcheck disable=SC2016
	as_user env PKG_CONFIG_PATH="$(pkg-config --variable=libdir usrcache)/usrcache/xpmem/pkgconfig" \
		sh -ex -c 'cc -o xpmem xpmem.c $(pkg-config --cflags --libs cray-xpmem)'
	fails as_user ./xpmem
	as_user usrcache run ./xpmem
}

xpmem_package_serves_it_too() {
	dpkg -i /results/deb/usrcache-xpmem_*.deb
	pkg-config --exists cray-xpmem
	as_user ./xpmem
}

manual_is_there() { as_user man -w usrcache usrcache.4 usrcache_get usrcache-cache UDREG_Register; }

libraries_install_alone() {
	dpkg -i /results/deb/libusrcache*.deb /results/deb/usrcache-tools_*.deb
}

module_package_installs() { dpkg -i /results/deb/usrcache-dkms_*.deb; }

debs_are_purged() {
	modprobe -r usrcache
	dpkg-query -Wf '${Package}\n' '*usrcache*' | xargs dpkg --purge
}

stage_debs() {
	step nothing_is_installed
	step start_soft_roce
	step libraries_install_alone
	step status_says_to_load_the_module
	step module_package_installs
	step modprobe usrcache
	step node_is_ready
	step grep -x 'watches grants shares' /sys/class/misc/usrcache/parts
	step user_builds_and_runs /usr/share/doc/libusrcache-dev/examples
	step user_runs_and_reports
	step user_runs_with_xpmem
	step xpmem_package_serves_it_too
	step manual_is_there
	step debs_are_purged
	step nothing_is_left
}

clone() {
	git config --global safe.directory /results/usrcache.git
	git clone file:///results/usrcache.git $CLONE
}

dkms_builds_for_the_other_kernel() {
	dkms add $CLONE
	dkms build "usrcache/$VERSION" -k "$(other_kernel)"
	dkms install "usrcache/$VERSION" -k "$(other_kernel)"
	modinfo -k "$(other_kernel)" -F signer usrcache | grep DKMS
	fails modprobe usrcache
}

admin_leaves_shares_out() {
	mkdir -p /etc/dkms
	echo 'MAKE[0]+=" CONFIG_USRCACHE_SHARES=n"' >/etc/dkms/usrcache.conf
}

other_kernel_has_no_shares() {
	[ "$(modinfo -k "$(other_kernel)" -F parts usrcache)" = 'watches grants' ]
	rm /etc/dkms/usrcache.conf
}

# DKMS reads this file after the module's own dkms.conf.
with_broken_dkms_build() {
	echo 'MAKE[0]="false"' >/etc/dkms/usrcache.conf
	trap 'rm /etc/dkms/usrcache.conf' EXIT
	"$@"
}

status_names_the_dkms_log() {
	local log

	fails as_user usrcache status >/tmp/status
	log=$(sed -n 's/^failure *module .*DKMS failed.* see //p' /tmp/status)
	grep -F "$(uname -r)" "$log"
}

stage_clone() {
	step nothing_is_installed
	step clone
	step admin_leaves_shares_out
	step dkms_builds_for_the_other_kernel
	step other_kernel_has_no_shares
	# Unoptimised, because an emulated compiler is slow.
	step make -C $CLONE -s -j2 CFLAGS= install-lib install-config
	step with_broken_dkms_build fails dkms build "usrcache/$VERSION"
	step status_names_the_dkms_log
}

# installed_selftests_pass [RUNNER OPTION...]
installed_selftests_pass() {
	cp -R /results/kselftest /tmp
	/tmp/kselftest/run_kselftest.sh "$@" 2>&1 | tee /tmp/kselftest.log | grep -E 'Totals|not ok|SKIP'
	grep -q '^ok [0-9]* selftests: usrcache' /tmp/kselftest.log
	fails grep -E '^(# )?not ok' /tmp/kselftest.log
}

clone_is_removed() {
	modprobe -r usrcache
	dkms remove "usrcache/$VERSION" --all
	rm -r "/usr/src/usrcache-$VERSION"
	make -C $CLONE -s uninstall
}

# Nothing loads the module here but the boot.
stage_rebooted() {
	step start_soft_roce
	step node_is_ready
	step user_builds_and_runs $CLONE/examples
	step manual_is_there
	step installed_selftests_pass -t usrcache:local_test
	step clone_is_removed
	step nothing_is_left
}

rpms_are_erased() {
	modprobe -r usrcache
	rpm -qa '*usrcache*' | xargs rpm -e --nodeps
}

rpm_reports_the_failed_build() {
	rpm -i --nodeps /results/rpm/usrcache-{dkms,tools}-[0-9]*.rpm 2>&1 | tee /tmp/rpm.log || true
	grep -F "error: DKMS failed to build usrcache for $(uname -r)" /tmp/rpm.log
	grep 'post(usrcache-dkms.* scriptlet failed' /tmp/rpm.log
	fails rpm -V --nodeps usrcache-dkms
}

# The packages' scripts and files, on a system that is not theirs.
stage_rpms() {
	step nothing_is_installed
	step start_soft_roce
	step with_broken_dkms_build rpm_reports_the_failed_build
	step status_names_the_dkms_log
	step rpm -e --nodeps usrcache-dkms usrcache-tools
	step rpm -i --nodeps /results/rpm/usrcache-{dkms,tools}-[0-9]*.rpm
	step rpm -V --nodeps usrcache-dkms
	step modprobe usrcache
	step modprobe -n -S "$(other_kernel)" usrcache
	step node_is_ready
	step rpms_are_erased
	step nothing_is_left
}

# The package is for the cache's 6.12. If the node has another, delete both from the cache.
stage_kmod() {
	step nothing_is_installed
	step start_soft_roce
	step rpm -i --nodeps "/results/diskless/kmod-usrcache-$(uname -r)"-[0-9]*.rpm \
		/results/diskless/usrcache-tools-[0-9]*.rpm
	step modprobe usrcache
	step node_is_ready
	step rpms_are_erased
	step nothing_is_left
}

stage_make() {
	step nothing_is_installed
	step start_soft_roce
	step clone
	step make -C $CLONE -s -j2
	step make -C $CLONE -s install
	step modprobe usrcache
	step node_is_ready
	step user_builds_and_runs $CLONE/examples
	step installed_selftests_pass
	step modprobe -r usrcache
	step make -C $CLONE -s uninstall
	step nothing_is_left
}

exec >"/results/$1.tap" 2>&1
"stage_$1"
echo "1..$STEPS"
