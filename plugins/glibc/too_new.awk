# SPDX-License-Identifier: MIT
# Reads "readelf -WV --dyn-syms LIBRARY". Prints each version and symbol that glibc 2.17 lacks,
# and fails if there is one.

function is_too_new(version,	part) {
	if (version !~ /^GLIBC_/)
		return 0
	# A name such as GLIBC_ABI_DT_RELR stands for a feature of a newer loader.
	return split(version, part, ".") < 2 || part[1] != "GLIBC_2" || part[2] + 0 > 17
}

/ UND / && match($0, /[^ ]+@[^ ]+/) {
	split(substr($0, RSTART, RLENGTH), symbol, "@")
	users[symbol[2]] = users[symbol[2]] " " symbol[1]
}

$2 == "Name:" {
	versions++
	if (is_too_new($3)) {
		print library " will stop programs whose own glibc lacks " $3 ":" users[$3]
		failed = 1
	}
}

END {
	if (!versions)
		print "cannot read which versions " library " needs"
	exit failed || !versions
}
