# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#: ./run bench [PART...]
#:     Runs every benchmark, or those parts of scripts/benches, such as "hit".
#:     Keep the machine otherwise idle. UCX_PREFIX names a second UCX to compare, and
#:     XPMEM_PREFIX a real XPMEM, with its xpmem.ko built for the guest's 6.12.
#:     WORKLOAD_SEEDS replaces the workload's seeds, "1 2 3".
#:     SHARE_ROWS, a regular expression, chooses rows of share, share-scale and share-mpi.

need_compiler
run_parts "$TOP/scripts/benches" "$@"
