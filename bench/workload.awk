# SPDX-License-Identifier: MIT
# Makes two tables of the lines that workload.c prints. Fails if, for any mix and seed, we
# registered more often than a UCX, or the caches did not all see the same buffers.

function complain(what) {
	print "benchmark failed: " what >"/dev/stderr"
	failed = 1
}

function heading(title,    c, rule) {
	printf "| %s |", title
	for (c = 1; c <= nr_caches; c++) {
		printf " %s |", caches[c]
		rule = rule "--:|"
	}
	print "\n|---|" rule
}

BEGIN { FS = "\t" }

{
	cache = $1; mix = $2; run = mix ", seed " $3
	if (!(cache in seen)) caches[++nr_caches] = cache
	if (!(mix in seen)) mixes[++nr_mixes] = mix
	seen[cache]; seen[mix]

	# Ours comes first in each run.
	if (cache == "usrcache") { layout = $4 ""; ours = $5 + 0; unmaps[mix] += $9 }
	if ($4 "" != layout) complain(run ": malloc placed the buffers differently under " cache)
	if (cache ~ /^UCX/ && ours > $5) complain(run ": " ours " registrations, and " cache " made " $5)

	registrations[mix, cache] += $5
	if ($6 > peak[mix, cache]) peak[mix, cache] = $6
	spent[mix, cache] += $7
	whole[mix, cache] += $8
}

END {
	if (!NR) complain("nothing ran")
	heading("Registrations (most MiB registered at once)")
	for (m = 1; m <= nr_mixes; m++) {
		printf "| %s, %d unmaps |", mixes[m], unmaps[mixes[m]]
		for (c = 1; c <= nr_caches; c++)
			printf " %d (%.1f) |", registrations[mixes[m], caches[c]], peak[mixes[m], caches[c]] / 2^20
		print ""
	}
	print ""
	heading("Million instructions in `malloc`, `free`, get and put (in the whole run)")
	for (m = 1; m <= nr_mixes; m++) {
		printf "| %s |", mixes[m]
		for (c = 1; c <= nr_caches; c++)
			printf " %.0f (%.0f) |", spent[mixes[m], caches[c]] / 1e6, whole[mixes[m], caches[c]] / 1e6
		print ""
	}
	exit failed
}
