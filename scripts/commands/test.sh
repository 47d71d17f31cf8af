# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#: ./run test [PART...]
#:     Runs every test, or those parts of scripts/suites, such as "host".

need_compiler
KSRC=$(kernel_source)
export KSRC
run_parts "$TOP/scripts/suites" "$@"
summary
