# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# The cache's paths through the kernel, and its memory.

build "$BUILD/bench/cost"
say "the kernel's share, counted in a guest"
guest --count /run/usrcache/bench/cost
"$BUILD/bench/cost" memory
