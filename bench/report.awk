# SPDX-License-Identifier: MIT
# From "contestant<TAB>case<TAB>ns" lines, prints Markdown tables of the times and of their
# ratios, and draws the times in the file "chart". The first contestant is the floor, and the
# next two are ours.
#
# Each time is the median of a contestant's rounds. The least would go to whichever happened to
# run while other machines left the last-level cache alone.

BEGIN { FS = "\t"; FLOOR = 0; INLINED = 1; CALL = 2; n_names = n_cases = 0 }

!($1 in name_number) { name_number[$1] = n_names; names[n_names++] = $1 }
!($2 in case_number) { case_number[$2] = n_cases; cases[n_cases++] = $2 }

# Keeps each contestant's times for a case in order.
{
	key = name_number[$1] SUBSEP case_number[$2]
	for (i = rounds[key]++; i && sorted[key, i - 1] > $3 + 0; i--)
		sorted[key, i] = sorted[key, i - 1]
	sorted[key, i] = $3 + 0
}

# It is 0 for a case that the contestant cannot run.
function median(n, c) {
	return sorted[n, c, int(rounds[n, c] / 2)] + 0
}

function heading(title,  c, rule) {
	printf "| %s |", title
	for (c = 0; c < n_cases; c++) {
		printf " %s |", cases[c]
		rule = rule "--:|"
	}
	print "\n|---|" rule
}

function times(  c, n) {
	heading("ns for a get and a put")
	for (n = 0; n < n_names; n++) {
		printf "| %s |", names[n]
		for (c = 0; c < n_cases; c++)
			printf median(n, c) ? " %.1f |" : " |", median(n, c)
		print ""
	}
}

function ratios(  c, n) {
	heading("Times our inlined hit / our call")
	for (n = CALL + 1; n < n_names; n++) {
		printf "| %s |", names[n]
		for (c = 0; c < n_cases; c++)
			printf median(n, c) ? " %.1f / %.1f |" : " |", median(n, c) / median(INLINED, c),
			       median(n, c) / median(CALL, c)
		print ""
	}
}

function text(x, y, anchor, words) {
	printf "<text x='%d' y='%d' text-anchor='%s'>%s</text>\n", x, y, anchor, words >chart
}

function colour(n) {
	return n == FLOOR ? "#c4c8ce" : n <= CALL ? "#0b6e4f" : "#8a8f98"
}

# Draws the bars of one case, to a scale of its own, and returns where they end.
function bars(c, y,  n, most, width) {
	for (n = 0; n < n_names; n++)
		if (median(n, c) > most)
			most = median(n, c)
	text(10, y + 11, "start", cases[c])
	for (n = 0; n < n_names; n++) {
		if (!median(n, c))
			continue
		width = 380 * median(n, c) / most
		text(314, y + 11, "end", names[n])
		printf "<rect x='320' y='%d' width='%.1f' height='14' fill='%s'/>\n", \
			y, width, colour(n) >chart
		text(326 + width, y + 11, "start", sprintf("%.1f", median(n, c)))
		y += 16
	}
	return y
}

function draw(  c, y) {
	printf "<svg xmlns='http://www.w3.org/2000/svg' width='760' height='%d' %s>\n", \
		36 + n_cases * (n_names * 16 + 14), "font-family='sans-serif' font-size='12'" >chart
	print "<rect width='100%' height='100%' fill='white'/>" >chart
	text(380, 20, "middle", "A get and a put that hit, in nanoseconds (each case has its own scale)")
	y = 36
	for (c = 0; c < n_cases; c++)
		y = bars(c, y) + 14
	print "</svg>" >chart
}

END { times(); print ""; ratios(); draw() }
