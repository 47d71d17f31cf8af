# SPDX-License-Identifier: MIT
# From "contestant<TAB>case<TAB>ns" lines, prints a Markdown table of the minima
# and draws them in the file "chart". The first contestant is ours.

BEGIN { FS = "\t" }

!($1 in is_name) { is_name[$1]; names[n_names++] = $1 }
!($2 in is_case) { is_case[$2]; cases[n_cases++] = $2 }
!(($1, $2) in best) || $3 < best[$1, $2] { best[$1, $2] = $3 }

function table(  c, n, ns, rule) {
	printf "| ns for a get and a put |"
	for (n = 0; n < n_names; n++) {
		printf " %s |", names[n]
		rule = rule "--:|"
	}
	print "\n|---|" rule
	for (c = 0; c < n_cases; c++) {
		printf "| %s | %.1f |", cases[c], best[names[0], cases[c]]
		for (n = 1; n < n_names; n++) {
			ns = best[names[n], cases[c]]
			printf " %.0f (%.1fx) |", ns, ns / best[names[0], cases[c]]
		}
		print ""
	}
}

function text(x, y, anchor, words) {
	printf "<text x='%d' y='%d' text-anchor='%s'>%s</text>\n", x, y, anchor, words >chart
}

function draw(  c, n, key, most, y, width, colours) {
	split("#0b6e4f #8a8f98 #c4c8ce", colours, " ")
	for (key in best)
		if (best[key] > most)
			most = best[key]
	printf "<svg xmlns='http://www.w3.org/2000/svg' width='760' height='%d' %s>\n", \
		44 + n_cases * (n_names * 16 + 14), "font-family='sans-serif' font-size='12'" >chart
	print "<rect width='100%' height='100%' fill='white'/>" >chart
	text(380, 20, "middle", "A get and a put that hit, in nanoseconds (shorter is better)")
	y = 36
	for (c = 0; c < n_cases; c++) {
		text(150, y + n_names * 8 + 3, "end", cases[c])
		for (n = 0; n < n_names; n++) {
			width = 470 * best[names[n], cases[c]] / most
			printf "<rect x='160' y='%d' width='%.1f' height='14' fill='%s'/>\n", \
				y, width, colours[n + 1] >chart
			text(166 + width, y + 11, "start",
			     sprintf("%.1f %s", best[names[n], cases[c]], names[n]))
			y += 16
		}
		y += 14
	}
	print "</svg>" >chart
}

END { table(); draw() }
