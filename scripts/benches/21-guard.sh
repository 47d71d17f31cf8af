# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# How often stock MPI libraries register, and how much they pin, alone and guarded.

# shellcheck source=selftests/runtimes/packages.sh
. "$TOP/selftests/runtimes/packages.sh"

prepare_stacks
say "one rank's registrations and VmPin, as the guest's kernel counts them: alone / guarded"
guest --timeout 1800 env "${STACKS[@]}" "$TOP/bench/guard.sh"
