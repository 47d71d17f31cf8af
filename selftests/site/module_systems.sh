# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# Each use_NAME defines "module" as that system's own start-up file does, but for its
# package as it is unpacked in MODULE_SYSTEMS.

use_lmod() {
	export LMOD_IGNORE_CACHE=1 LMOD_PAGER=none
	MODULE_COMMAND=("$MODULE_SYSTEMS/usr/share/lmod/lmod/libexec/lmod")
}

use_modules() { MODULE_COMMAND=(tclsh "$MODULE_SYSTEMS"/usr/lib/*/modulecmd.tcl); }

module() {
	local commands

	commands=$("${MODULE_COMMAND[@]}" bash "$@") || return
	eval "$commands"
}
