# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Large registrations beside bare verbs.

build "$BUILD/bench/pool"
say "large pools, counted in a guest"
guest --count /run/usrcache/bench/pool
