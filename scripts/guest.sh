# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Runs a command in a QEMU guest that has the module, soft-RoCE and no network.
# It also has the module in selftests/driver, which does nothing until a test opens it.

GUEST_MODULES=(virtio_pci 9pnet_virtio 9p dummy rdma_rxe ib_uverbs rdma_ucm loop ext4 zram)
# Older kernels ask for these at run time. Newer ones have none.
GUEST_CHECKSUMS=(crc32_generic crc32c_generic)

# What a kernel prints when something is wrong with it.
KERNEL_REPORT='WARNING:|BUG[: ]|Oops|UBSAN:|Kernel panic|general protection fault'
KERNEL_REPORT+='|blocked for more than|rcu.*detected stall|unreferenced object'
KERNEL_REPORT+='|Bad page|refcount_t|list_(add|del) corruption|turning off the locking'

need_guest() {
	need_compiler
	need qemu-system-x86:qemu-system-x86_64 busybox-static:busybox cpio:cpio \
		iproute2:rdma util-linux:setpriv e2fsprogs:mke2fs
}

# module_commands KERNEL_DIR: prints modprobe's commands for the guest's modules, in order.
module_commands() {
	local modprobe=(modprobe -C /dev/null -d "$1" -S "$(cat "$1/release")" -a --show-depends)

	"${modprobe[@]}" -q "${GUEST_CHECKSUMS[@]}" || true
	"${modprobe[@]}" "${GUEST_MODULES[@]}"
}

make_initramfs() {
	local dir=$1 kernel=$2 root=$1/root busybox module n=100 stage

	stage=$BUILD/driver-$(basename "$kernel")
	busybox=$(command -v busybox)
	! is_arm64 "$kernel" || busybox=$kernel/arm64/usr/bin/busybox
	mkdir -p "$root/modules"
	cp "$busybox" "$TOP/selftests/guest/init" "$root"
	if [ -d "$kernel/lib/modules" ]; then
		module_commands "$kernel" | awk '$1 == "insmod" && !seen[$2]++ { print $2 }' |
			while read -r module; do
				n=$((n + 1))
				xzcat -f "$module" >"$root/modules/$n-$(basename "$module" .xz)"
			done
	fi
	(flock 9; build_for "$kernel" other-driver DRIVER_DIR="$stage") 9>"$stage.lock"
	cp "$stage/other_driver.ko" "$root/modules"
	(cd "$root" && find . | cpio --quiet -o -H newc) >"$dir/initramfs"
	rm -r "$root"
}

# Some clouds have a /dev/kvm with no hardware behind it, which cannot boot a stock kernel.
has_kvm() { [ -w /dev/kvm ] && grep -qwE 'vmx|svm' /proc/cpuinfo; }

# module_for KERNEL_DIR: builds the module, and prints its path.
module_for() {
	local stage

	stage=$BUILD/kmod-$(basename "$1")
	mkdir -p "$BUILD"
	(flock 9; build_for "$1" module KMOD_DIR="$stage") 9>"$stage.lock"
	echo "$stage/usrcache.ko"
}

fetch_backported_qemu() {
	apt_update_once
	suite_apt_init "$1/apt" bookworm-backports
	suite_apt "$1/apt" unpack_packages "$1" qemu-system-x86 qemu-system-data seabios
	rm -r "$1/apt"
}

# The kernel patches its own code, as when the first memory cgroup is made. Debian 12's QEMU 7.2 can
# go on running a patch's breakpoint after that has gone, and the guest then oopses or hangs.
# So there we run the QEMU of its backports, with the libraries that the installed one has brought.
x86_qemu() {
	local dir=$CACHE/qemu

	qemu=(qemu-system-x86_64)
	is_debian_12 || return 0
	cached "$dir" fetch_backported_qemu
	qemu=("$dir/usr/bin/qemu-system-x86_64" -L "$dir/usr/share/seabios" -L "$dir/usr/share/qemu")
}

# These two set guest()'s "machine", "arguments" and "port": the QEMU to run, the
# kernel's command line, and the serial port on which the command runs.
x86_machine() {
	local count=$1 cpus=${2:-2} emulated=${3:-} qemu

	x86_qemu
	# Emulated "rep movsb" goes a byte at a time, so only the counting guest has it.
	machine=(-accel 'tcg,thread=multi' -smp "$cpus,sockets=2" -cpu 'max,la57=off,erms=off,fsrm=off')
	[ -n "$emulated" ] || ! has_kvm || machine=(-accel kvm "${machine[@]}")
	[ -z "$count" ] || machine=(-accel tcg -icount 'shift=0,sleep=off' -smp 1 -cpu 'max,la57=off')
	# q35: on the default machine, ACPI interrupt routing times out under KASAN.
	machine=("${qemu[@]}" -M q35 "${machine[@]}" -serial chardev:console -serial stdio)
	# Clearing a huge page that once held code can take QEMU seconds, and init_on_alloc never yields.
	arguments='console=ttyS0 no_timer_check init_on_alloc=0' port=/dev/ttyS1
}

arm64_machine() {
	local count=$1 cpus=$2 kernel=$3

	[ -z "$count" ] || die "--count is for x86 guests"
	need qemu-system-arm:qemu-system-aarch64
	# The board has one serial port, so the second is a card.
	machine=(qemu-system-aarch64 -M virt -accel 'tcg,thread=multi' -smp "$cpus,sockets=2"
		-cpu neoverse-n1 -serial chardev:console
		-chardev 'stdio,id=job' -device 'pci-serial,chardev=job')
	arguments="console=ttyAMA0 SYSTEM=\"$(realpath "$kernel/arm64")\"" port=/dev/ttyS0
}

# guest [OPTION...] COMMAND [ARG...]
# Fails if the command does, or if it leaves the kernel unwell. The options are
# those of "./run guest". The command runs in the current folder, read-only;
# $RESULTS is writable. Never call it as a condition, where "set -e" is off.
guest() {
	local name=6.12 user=0 limit=900 share='' count='' numa='' append='' cpus=2 emulated=''
	local kernel module initramfs machine arguments port programs console status

	while :; do
		case ${1:-} in
		--kernel) name=${2:?--kernel needs a value}; shift ;;
		--timeout) limit=${2:?--timeout needs a value}; shift ;;
		--results) share=$(realpath "${2:?--results needs a value}"); shift ;;
		--append) append=${2:?--append needs a value}; shift ;;
		--cpus) cpus=${2:?--cpus needs a value}; shift ;;
		--emulated) emulated=1 ;;
		--user) user=1000 ;;
		--count) count=1 ;;
		--numa) numa=1 ;;
		--) shift; break ;;
		-*) die "unknown option $1" ;;
		*) break ;;
		esac
		shift
	done
	[ $# -gt 0 ] || die "give the guest a command to run"
	[[ $cpus =~ ^([1-9][0-9]*[02468]|[2468])$ ]] || die "--cpus needs an even number, for two sockets"
	[[ -z $count || $cpus = 2 ]] || die "--count has one processor, so it cannot take --cpus"

	need_guest
	kernel=$(kernel_dir "$name")
	module=$(module_for "$kernel")
	initramfs=$CACHE/initramfs-$({
		echo "$kernel ${GUEST_MODULES[*]} ${GUEST_CHECKSUMS[*]}"
		cat "$kernel/release" "$TOP"/selftests/{guest/init,driver/{Kbuild,other_driver.[ch]}}
	} | sha256sum | cut -c-12)
	cached "$initramfs" make_initramfs "$kernel"
	if is_arm64 "$kernel"; then
		arm64_machine "$count" "$cpus" "$kernel"
	else
		x86_machine "$count" "$cpus" "$emulated"
	fi
	programs=$(build_dir_for "$kernel")

	[ -n "$share" ] || share=$(mktemp -d "$BUILD/guest.XXXXXX")
	mkdir -p "$share"
	rm -f "$share/status"
	console=$share/console.log
	cp "$module" "$share/usrcache.ko"
	{
		printf '%s=%q\n' TOP "$TOP" BUILD "$BUILD" CACHE "$CACHE" FOLDER "$PWD" \
			PROGRAMS "$programs" PORT "$port" GUEST_UID "$user" \
			INTERACTIVE "$([ -t 0 ] && [ -t 1 ] && echo 1)"
		printf 'set --'
		printf ' %q' "$@"
		echo
	} >"$share/job"
	cp "$TOP/selftests/guest/main" "$share/main"

	[ -z "$numa" ] || machine+=(
		-object 'memory-backend-ram,id=m0,size=2G' -numa "node,cpus=0-$((cpus / 2 - 1)),memdev=m0"
		-object 'memory-backend-ram,id=m1,size=2G' -numa "node,cpus=$((cpus / 2))-$((cpus - 1)),memdev=m1")

	timeout --foreground -k 5 "$limit" "${machine[@]}" \
		-m 4G -nodefaults -nic none -display none -no-reboot \
		-kernel "$kernel/vmlinuz" -initrd "$initramfs/initramfs" \
		-append "$arguments loglevel=5 panic=-1 oops=panic $append" \
		-chardev "file,id=console,path=${console//,/,,}" \
		-virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap \
		-virtfs "local,path=${share//,/,,},mount_tag=results,security_model=none" || true

	if grep -Eq "$KERNEL_REPORT" "$console"; then
		grep -E -m1 -B2 -A80 "$KERNEL_REPORT" "$console" >&2
		say "the kernel made a report: see $console"
		return 1
	fi
	if [ ! -s "$share/status" ]; then
		tail -n 30 "$console" >&2
		say "the guest died, or did not finish in $limit s: see $console"
		return 1
	fi
	status=$(cat "$share/status")
	[[ $share != "$BUILD"/guest.* ]] || rm -rf "$share"
	return "$status"
}
