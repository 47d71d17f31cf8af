# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Path lookups from OpenSM, on a simulated fat tree of 648 hosts.

# shellcheck source=selftests/fabric/packages.sh
. "$TOP/selftests/fabric/packages.sh"
need_fabric
build "$BUILD/bench/path"
say "path lookups on a simulated fabric"
(
	# shellcheck source=selftests/fabric/fabric.sh
	. "$TOP/selftests/fabric/fabric.sh"
	fabric_up 648
	on H1 "$BUILD/bench/path" 100 648
)
