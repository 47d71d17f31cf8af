# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#: ./run test-site [PART...]
#:     Tests usrcache with the programs that a cluster runs it under, or those parts
#:     of scripts/sites, such as "lmod".

need_guest
run_parts "$TOP/scripts/sites" "$@"
summary
