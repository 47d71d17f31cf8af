# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Hits beside UCX. Two versions of it cannot share a process, so programs take turns.

need 'libucx-dev:<ucs/memory/rcache.h>'

ucx_name() {
	awk '$2 ~ /^UCP_API_M(AJ|IN)OR$/ { v = v (v ? "." : "UCX ") $3 } END { print v }' \
		"$1/include/ucp/api/ucp_version.h"
}

hit_names=() hit_programs=()

# contestant NAME PROGRAM: the program's path is relative to the build folder.
contestant() {
	hit_names+=("$1") hit_programs+=("$2")
}

# report.awk takes the first for the floor, and compares the rest with the next two.
contestant 'A bare table' bench/hit_table
contestant 'usrcache, inlined' bench/hit_local
contestant 'usrcache, call' bench/hit_usrcache
build UCX_PREFIX= "$BUILD"/bench/hit_{table,local,usrcache,tail,ucx,ucx_inline,ucx_unlocked}

ucx=$(ucx_name "${UCX_PREFIX:-/usr}") ucx_programs=bench
if [ -n "${UCX_PREFIX:-}" ]; then
	[ -e "$UCX_PREFIX/include/ucs/memory/rcache.h" ] || die "UCX_PREFIX: no UCX in $UCX_PREFIX"
	rm -rf "$BUILD/other-ucx"
	build O="$BUILD/other-ucx" "$BUILD"/other-ucx/bench/hit_ucx{,_inline,_unlocked}
	ucx_programs=other-ucx/bench
fi
contestant "$ucx, inlined, no lock" $ucx_programs/hit_ucx_unlocked
contestant "$ucx, inlined, locked" $ucx_programs/hit_ucx_inline
contestant "$ucx, call" $ucx_programs/hit_ucx
[ -z "${UCX_PREFIX:-}" ] || contestant "$(ucx_name /usr), call" bench/hit_ucx

say "hits, on$(sed -n '/^model name/ { s/.*://p; q }' /proc/cpuinfo)" \
	"($(awk -F': ' '/^(cpu family|model)\t/ && n++ < 2 { printf "%s%s", (n > 1 ? ", model " : "family "), $2 }' \
		/proc/cpuinfo))"
for _ in {1..15}; do
	for i in "${!hit_names[@]}"; do
		"$BUILD/${hit_programs[i]}" | sed "s/^/${hit_names[i]}\t/"
	done
done >"$BUILD/hit.tsv"
awk -v chart="$BUILD/hit.svg" -f "$TOP/bench/report.awk" "$BUILD/hit.tsv"
say "the chart is in $BUILD/hit.svg"

say "the slowest hits, beside a busy thread"
"$BUILD/bench/hit_tail"

say "hits, counted in a guest"
echo '| Instructions, with the loop | 1 region | 1,000 regions |'
echo '|---|--:|--:|'
# shellcheck disable=SC2016
guest --count sh -ec 'for program; do "/run/usrcache/$program" count; done' sh "${hit_programs[@]}" |
	cut -f2 | tr -d '\r' | paste - - | paste <(printf '%s\n' "${hit_names[@]}") - |
	awk -F'\t' '{ printf "| %s | %.0f | %.0f |\n", $1, $2, $3 }'
