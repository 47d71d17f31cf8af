# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# A hit in device memory beside a bare identity query, over a stand-in provider.

build "$BUILD/bench/device_hit"
say "device hits, on$(sed -n '/^model name/ { s/.*://p; q }' /proc/cpuinfo)"
"$BUILD/bench/device_hit"
