# SPDX-License-Identifier: MIT
# Makes tables of the benchmarks of shares. It reads these lines, whose fields are parted by tabs:
#
#	column NAME	the figures that follow are this contestant's; the first is ours
#	table TITLE
#	row NAME COST
#
# With "growth" set, rows whose names agree up to a colon are put together, and compared with the first.

BEGIN { FS = "\t" }

$1 == "column" {
	if (!($2 in column_number))
		column_name[column_number[$2] = ++columns] = $2
	column = column_number[$2]
	next
}

$1 == "table" {
	if (!($2 in table_number))
		title[table_number[$2] = ++tables] = $2
	table = table_number[$2]
	next
}

$1 == "row" {
	if (!((table, $2) in known))
		row_name[table, ++rows[table]] = $2
	known[table, $2] = has_column[table, column] = 1
	cost[table, $2, column] = $3
	next
}

{ print >"/dev/stderr" }

function ratio(t, name, c) {
	return cost[t, name, 1] / cost[t, name, c]
}

function group(name) {
	sub(/:.*/, "", name)
	return name
}

function print_row(t, name, first,    c) {
	printf "%-66s %10d", name, cost[t, name, 1]
	for (c = 2; c <= columns; c++)
		if (cost[t, name, c])
			printf " %10d %7.3fx", cost[t, name, c], ratio(t, name, c)
	if (growth)
		printf " %7.2fx", cost[t, name, 1] / cost[t, first, 1]
	print ""
}

function print_groups(t,    r, s, first, printed) {
	for (r = 1; r <= rows[t]; r++) {
		first = row_name[t, r]
		if (printed[group(first)]++)
			continue
		for (s = r; s <= rows[t]; s++)
			if (group(row_name[t, s]) == group(first))
				print_row(t, row_name[t, s], first)
	}
}

function print_extremes(t, c,    r, name, best, worst) {
	for (r = 1; r <= rows[t]; r++) {
		name = row_name[t, r]
		if (!cost[t, name, c])
			continue
		if (best == "" || ratio(t, name, c) < ratio(t, best, c))
			best = name
		if (worst == "" || ratio(t, name, c) > ratio(t, worst, c))
			worst = name
	}
	printf "  best beside %s:  %.3fx, %s\n", column_name[c], ratio(t, best, c), best
	printf "  worst beside %s: %.3fx, %s\n", column_name[c], ratio(t, worst, c), worst
}

function print_table(t,    r, c) {
	printf "\n%-66s %10s", title[t], column_name[1]
	for (c = 2; c <= columns; c++)
		if (has_column[t, c])
			printf " %10s %8s", column_name[c], "ratio"
	print growth ? "   growth" : ""
	if (growth)
		print_groups(t)
	else
		for (r = 1; r <= rows[t]; r++)
			print_row(t, row_name[t, r])
	for (c = 2; c <= columns; c++)
		if (has_column[t, c])
			print_extremes(t, c)
}

END {
	for (t = 1; t <= tables; t++)
		if (rows[t])
			print_table(t)
}
