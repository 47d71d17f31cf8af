# SPDX-License-Identifier: GPL-2.0-only
# From pdwtags, one line for each typedef, enumerator, member and size of ours.

function fact(text) {
	gsub(/[ \t]+/, " ", text)
	print text
}

/^typedef .*(usrcache|udreg)/ { sub(/;.*/, ""); fact($0) }

/^(struct|union|enum) (usrcache|udreg)[a-z_]* \{/ {
	type = $1 " " $2
	# This one is mapped. Any other that may grow begins with its size.
	grows = $2 == "usrcache_page"
	next
}

!type { next }
/^}/ { type = "" }
/ = / { sub(/,$/, ""); fact(type ":" $0) }
/XXX .* hole|padding: / && grows { fact(type " has padding, which nobody is told to zero") }

/; +\/\* +[0-9]/ && !/reserved/ {
	offset = $(NF - 2)
	sub(/;.*/, "")
	grows = grows || (offset == 0 && $NF == "size")
	fact(type ":" $0 " at " offset)
}

/^\t\/\* size: / && !grows && $3 + 0 { fact(type " has " $3 + 0 " bytes") }
