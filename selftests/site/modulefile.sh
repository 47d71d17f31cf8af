#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# modulefile.sh lmod|modules [TEST...]
# What loading the module file does to a shell. It needs no kernel module, and prints TAP.

# shellcheck source=selftests/runtimes/cases.sh
. "$(dirname "$0")/../runtimes/cases.sh"
# shellcheck source=selftests/site/module_systems.sh
. "$(dirname "$0")/module_systems.sh"

"use_$1"
WORK=$BUILD/site/modulefile
PREFIX=$WORK/prefix
GUARD=$PREFIX/lib/libusrcache-guard.so
unset LD_PRELOAD ASAN_OPTIONS MANPATH LOADEDMODULES _LMFILES_ "${!_ModuleTable@}"
# Lmod would remove what PATH has twice.
export PATH=/usr/bin:/usr/sbin HOME=$WORK MODULEPATH=$PREFIX/share/modulefiles

# install_with MAKE_ARGUMENT...
install_with() { make -s -C "$TOP" O="$BUILD" WERROR=1 "$@" >/dev/null; }

# Without the variables in which the module systems keep their own state.
environment() { env | grep -Ev '^(_|LOADEDMODULES=|LMOD_|MODULES_)' | sort; }

# round_trip CHECK...: the check holds while the module is loaded, and unloading leaves no trace.
round_trip() {
	environment >"$WORK/before"
	module load usrcache >"$WORK/output" 2>&1
	"$@"
	module unload usrcache >>"$WORK/output" 2>&1
	environment | diff "$WORK/before" -
	diff /dev/null "$WORK/output"
}

preloads() { [ "$LD_PRELOAD" = "$1" ] || { echo "LD_PRELOAD is $LD_PRELOAD"; return 1; }; }

guard_is_mapped() {
	preloads "$GUARD"
	grep -qF "$GUARD" /proc/self/maps 2>>"$WORK/output"
}

test_it_preloads_the_guard_silently() { round_trip guard_is_mapped; }

test_the_users_libraries_stay_first() {
	local theirs

	for theirs in libm.so.6 libm.so.6:libdl.so.2 'libm.so.6 libdl.so.2'; do
		export LD_PRELOAD=$theirs
		round_trip preloads "$theirs:$GUARD"
	done
}

test_a_guard_that_was_there_stays() {
	export LD_PRELOAD=$GUARD
	round_trip preloads "$GUARD"
}

# Neither its own default options nor the user's let another library come first.
test_a_program_with_address_sanitizer_still_starts() {
	echo 'const char *__asan_default_options(void) { return ""; } int main(void) { return 0; }' |
		cc -fsanitize=address -o "$WORK/sanitized" -xc -
	export ASAN_OPTIONS=detect_leaks=0
	round_trip "$WORK/sanitized"
}

prefix_is_usable() {
	[ "$(command -v usrcache)" = "$PREFIX/bin/usrcache" ]
	man -w usrcache_get | grep -F "$PREFIX/"
	# shellcheck disable=SC2046
	printf '#include <usrcache/version.h>\nint main(void) { return !usrcache_version(); }\n' |
		cc -o "$WORK/program" -xc - $(pkg-config --cflags --libs usrcache)
	ldd "$WORK/program" | grep -F "$PREFIX/lib/libusrcache.so.1"
	"$WORK/program"
}

test_a_private_prefix_is_usable() {
	round_trip prefix_is_usable
	export MANPATH=/usr/share/man
	round_trip prefix_is_usable
}

# This prefix has no guard here, so no program may start while the module is loaded.
test_system_folders_keep_their_order() {
	local root=$WORK/packaged

	install_with DESTDIR="$root" prefix=/usr libdir=/usr/lib64 install-site
	MODULEPATH=$root/usr/share/modulefiles "${MODULE_COMMAND[@]}" bash load usrcache >"$WORK/commands"
	grep 'LD_PRELOAD=.*/usr/lib64/libusrcache-guard.so' "$WORK/commands"
	if grep -E '^(PATH|MANPATH|PKG_CONFIG_PATH|LD_RUN_PATH)=' "$WORK/commands"; then return 1; fi
}

test_a_path_that_cannot_be_preloaded_is_refused() {
	install_with prefix="$WORK/two words" modulefilesdir="$WORK/refused" install-site
	MODULEPATH=$WORK/refused
	if module load usrcache 2>"$WORK/output"; then return 1; fi
	tr -s ' \n' ' ' <"$WORK/output" | grep 'LD_PRELOAD cannot hold'
	[ -z "${LD_PRELOAD:-}" ]
}

rm -rf "$WORK"
# With a DESTDIR, make runs no ldconfig.
install_with prefix="$PREFIX" DESTDIR=/ install-lib
run_cases "${@:2}"
