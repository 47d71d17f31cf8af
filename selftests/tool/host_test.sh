#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0-only
# host_test.sh BUILD: tests what needs no module in "usrcache run" and "usrcache report".
set -euo pipefail

HERE=$(dirname "$(realpath "$0")")
# shellcheck source=selftests/tool/helpers.sh
. "$HERE/helpers.sh"
# shellcheck source=selftests/tool/launcher.sh
. "$HERE/launcher.sh"
# shellcheck source=selftests/tool/report.sh
. "$HERE/report.sh"
# shellcheck source=selftests/tool/verdict.sh
. "$HERE/verdict.sh"
# shellcheck source=selftests/tool/summary.sh
. "$HERE/summary.sh"

BUILT=$(realpath "$1")
USRCACHE=$BUILT/tool/usrcache-always-ready
PRETENDER=$BUILT/tool/pretender
GUARD=$BUILT/lib/libusrcache-guard.so
PRELOAD=$BUILT/lib/libusrcache-preload.so
XPMEM=$BUILT/lib/usrcache/xpmem/libxpmem.so.0

WORK=$(realpath "$(mktemp -d "$BUILT/tool/host.XXXXXX")")
trap 'rm -rf "$WORK"' EXIT
cd "$WORK"
unset LD_PRELOAD ASAN_OPTIONS "${!USRCACHE_@}" "${!SLURM_@}" "${!PBS_@}"
run_tests
