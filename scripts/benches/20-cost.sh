# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# The cache's paths through the kernel, and its memory.

build "$BUILD/bench/cost"
say "the kernel's share, counted in a guest"
guest --count /run/usrcache/bench/cost
# Debian's and Ubuntu's kernels clear what they allocate, and verbs allocates more than we do.
say "the miss again, with init_on_alloc=1"
guest --count --append init_on_alloc=1 /run/usrcache/bench/cost miss
"$BUILD/bench/cost" memory
