# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# A rank's halos and malloc'ed messages, over our cache, UCX's and none.

need 'libucx-dev:<ucs/memory/rcache.h>'

workload_programs=(bench/workload_usrcache)
if [ -n "${UCX_PREFIX:-}" ]; then
	[ -e "$UCX_PREFIX/include/ucs/memory/rcache.h" ] || die "UCX_PREFIX: no UCX in $UCX_PREFIX"
	rm -rf "$BUILD/other-ucx"
	build O="$BUILD/other-ucx" "$BUILD/other-ucx/bench/workload_ucx"
	workload_programs+=(other-ucx/bench/workload_ucx)
fi
workload_programs+=(bench/workload_{ucx,none})
build UCX_PREFIX= "$BUILD"/bench/workload_{usrcache,ucx,none}

say "a rank's workload, counted in a guest"
# shellcheck disable=SC2016
guest --count --timeout 3600 sh -ec '
	for mix in Stencil Irregular Untrimmed Phases Mapped Tight Large; do
		for seed in $0; do
			for program; do "/run/usrcache/$program" "$mix" "$seed"; done
		done
	done' "${WORKLOAD_SEEDS:-1 2 3}" "${workload_programs[@]}" >"$BUILD/workload.tsv"
awk -f "$TOP/bench/workload.awk" "$BUILD/workload.tsv"
