# SPDX-License-Identifier: MIT
# Prints "passed failed skipped" for a log of one or more TAP streams, which
# the kselftest runner may have nested behind "# ".

function fail(why) {
	print "    " suite ": " why >"/dev/stderr"
	failed++
}

function skip_is_expected(test,  i) {
	for (i in expected)
		if ((suite ": " test) ~ expected[i])
			return 1
	return 0
}

BEGIN {
	while ((getline line <skips) > 0)
		if (line !~ /^(#|$)/)
			expected[n++] = line
}

{ sub(/\r$/, ""); sub(/^(# )+/, "") }

/^1\.\.[0-9]+/ { planned += substr($1, 4) }

/^(not )?ok [0-9]+/ {
	seen++
	if ($1 == "not")
		fail($0)
	else if ($0 !~ /# (SKIP|XFAIL)/)
		passed += $3 != "selftests:"	# the runner's line for a whole program
	else if (skip_is_expected($0))
		skipped++
	else
		fail("unexpected skip: " $0)
}

END {
	if (seen != planned || !seen)
		fail("planned " planned + 0 " tests, ran " seen + 0)
	if (status && !failed)
		fail("exit status " status)
	print passed + 0, failed + 0, skipped + 0
}
