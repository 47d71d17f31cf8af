# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Hits beside UCX. Two versions of it cannot share a process, so programs take turns.

need 'libucx-dev:<ucs/memory/rcache.h>'

ucx_name() {
	awk '$2 ~ /^UCP_API_M(AJ|IN)OR$/ { v = v (v ? "." : "UCX ") $3 } END { print v }' \
		"$1/include/ucp/api/ucp_version.h"
}

hit_names=(usrcache) hit_programs=("$BUILD/bench/hit_usrcache")
if [ -n "${UCX_PREFIX:-}" ]; then
	[ -e "$UCX_PREFIX/include/ucs/memory/rcache.h" ] || die "UCX_PREFIX: no UCX in $UCX_PREFIX"
	rm -rf "$BUILD/other-ucx"
	build O="$BUILD/other-ucx" "$BUILD/other-ucx/bench/hit_ucx"
	hit_names+=("$(ucx_name "$UCX_PREFIX")") hit_programs+=("$BUILD/other-ucx/bench/hit_ucx")
fi
hit_names+=("$(ucx_name /usr)") hit_programs+=("$BUILD/bench/hit_ucx")
build UCX_PREFIX= "$BUILD/bench/hit_usrcache" "$BUILD/bench/hit_ucx"

say "hits, on$(sed -n '/^model name/ { s/.*://p; q }' /proc/cpuinfo)"
for _ in {1..8}; do
	for i in "${!hit_names[@]}"; do
		"${hit_programs[i]}" | sed "s/^/${hit_names[i]}\t/"
	done
done >"$BUILD/hit.tsv"
awk -v chart="$BUILD/hit.svg" -f "$TOP/bench/report.awk" "$BUILD/hit.tsv"
say "the chart is in $BUILD/hit.svg"
