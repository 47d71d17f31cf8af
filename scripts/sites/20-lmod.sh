# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# The module file, under Lmod and under Environment Modules.

# shellcheck source=selftests/site/prefix.sh
. "$TOP/selftests/site/prefix.sh"

# Installed, the two would conflict, and each would change every login shell.
need lua5.3:lua5.3 lua-filesystem:true lua-json:true lua-posix:true lua-term:true tcl:tclsh \
	man-db:man
MODULE_SYSTEMS=$(unpacked lmod environment-modules)
site_install

MODULE_TESTS=(env PREFIX="$SITE_PREFIX" MODULE_SYSTEMS="$MODULE_SYSTEMS")
for system in lmod modules; do
	suite "the module file in $system" "${MODULE_TESTS[@]}" "$TOP/selftests/site/modulefile.sh" $system
done
suite "jobs under Lmod" guest "${MODULE_TESTS[@]}" "$TOP/selftests/site/lmod.sh"
