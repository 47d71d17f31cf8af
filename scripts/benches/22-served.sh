# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# ibv_reg_mr() and ibv_dereg_mr(), bare and under "usrcache run --cache".

build "$BUILD"/{bench/served,bin/usrcache,lib/libusrcache-preload.so}
say "a registration and its deregistration, counted in a guest"
echo '| Guest instructions | 4 KiB | 64 KiB | 64 MiB | remote, 4 KiB | 64 KiB | 64 MiB |'
echo '|---|--:|--:|--:|--:|--:|--:|'
# shellcheck disable=SC2016
guest --count sh -ec '"$0/bench/served" bare
	"$0/bin/usrcache" run --require --cache --remote=exact -- \
		"$0/bench/served" "usrcache run --remote=exact"' /run/usrcache
