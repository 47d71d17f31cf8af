# SPDX-License-Identifier: MIT
# Makes man pages from the kernel-doc comments of one header: a page in section 3
# for each call, and one for the whole header in section 7, or 4 for the device.
# The kernel's own kernel-doc is not on users' machines, and makes section 9.
#
# Variables: out (the folder), version, date, and package (for pkg-config).

# Reading. Item n is a comment and the declaration after it.

function trim(s) { sub(/^[ \t]+/, "", s); sub(/[ \t]+$/, "", s); return s }

function begin_item(line) {
	n++
	part = "text"
	if (sub(/^DOC: /, "", line)) {
		kind[n] = "doc"
		brief[overview = n] = line
		return
	}
	name[n] = substr(line, 1, index(line, " - ") - 1)
	brief[n] = substr(line, index(line, " - ") + 3)
	kind[n] = sub(/\(\)$/, "", name[n]) ? "call" : "type"
}

function continue_item(line) {
	if (match(line, /^@[A-Za-z0-9_]+: /)) {
		field[n, ++fields[n]] = substr(line, 2, RLENGTH - 3)
		about[n, fields[n]] = substr(line, RLENGTH + 1)
		part = "field"
	} else if (part == "field" && line != "") {
		about[n, fields[n]] = about[n, fields[n]] "\n" trim(line)
	} else if (sub(/^Return: /, "", line) || part == "return") {
		returns[n] = returns[n] line "\n"
		part = "return"
	} else {
		text[n] = text[n] line "\n"
		part = "text"
	}
}

$0 == "/**" { state = "title"; next }
state == "title" { begin_item(substr($0, 4)); state = "comment"; next }
state == "comment" && $0 == " */" { state = kind[n] == "doc" ? "" : "code"; next }
state == "comment" { continue_item(substr($0, 4)); next }
state == "code" && $0 == "{" { sub(/\n$/, ";\n", code[n]); state = ""; next }
state == "code" && $0 == "USRCACHE_LOCAL_INLINE" { next }
state == "code" {
	sub(/ USRCACHE_NOPLT/, "")
	code[n] = code[n] $0 "\n"
	if (kind[n] == "type" ? /^}/ : /;$/)
		state = ""
}

# Writing.

function put(line) { print line > page }

function escape(s) {
	gsub(/\\/, "\\e", s)
	return s ~ /^[.']/ ? "\\&" s : s
}

# Calls, types and constants in bold; arguments and fields in italics.
function markup(s,    done, word, tail) {
	s = escape(s)
	while (match(s, /-E[A-Z0-9]+|[@%][A-Za-z_][A-Za-z0-9_]*|&(struct |enum )?[a-z_]+|[A-Za-z_0-9]+\(\)/)) {
		word = substr(s, RSTART, RLENGTH)
		done = done substr(s, 1, RSTART - 1)
		s = substr(s, RSTART + RLENGTH)
		tail = sub(/\(\)$/, "", word) ? "()" : ""
		done = done (word ~ /^@/ ? "\\fI" : "\\fB")
		sub(/^[@%&]/, "", word)
		done = done (word ~ /^-/ ? "\\" : "") word "\\fR" tail
	}
	return done s
}

# Blank lines part paragraphs, and " - " begins a list's item.
function put_text(s, fresh,    lines, count, i, line, gap) {
	count = split(s, lines, "\n")
	gap = !fresh
	for (i = 1; i <= count; i++) {
		line = trim(lines[i])
		if (line == "") {
			gap = !fresh
			continue
		}
		if (sub(/^- /, "", line))
			put(".IP \\(bu 2")
		else if (gap)
			put(".PP")
		put(markup(line))
		gap = fresh = 0
	}
}

function untab(line,    at) {
	while ((at = index(line, "\t")))
		line = substr(line, 1, at - 1) substr("        ", 1, 8 - (at - 1) % 8) substr(line, at + 1)
	return line
}

function put_code(s,    lines, count, i) {
	count = split(s, lines, "\n")
	put(".EX")
	for (i = 1; i < count; i++)
		put(escape(untab(lines[i])))
	put(".EE")
}

function put_fields(i,    f) {
	for (f = 1; f <= fields[i]; f++) {
		put(".TP")
		put((name[i] ~ /^enum/ ? ".B " : ".I ") field[i, f])
		put_text(about[i, f], 1)
	}
}

function put_type(i) {
	put(".SS " name[i])
	put(markup(brief[i]) ".")
	put(".PP")
	put_code(code[i])
	put_fields(i)
	put_text(text[i])
}

function begin_page(title, section, summary) {
	page = out "/man" section "/" title "." section
	put(".\\\" Made from <" header ">: edit that.")
	put(".TH " title " " section " " date " \"usrcache " version "\"")
	put(".nh\n.ad l\n.SH NAME")
	put(title " \\- " escape(summary))
	put(".SH SYNOPSIS")
	put(".B #include <" header ">")
	if (package != "")
		put(".PP\nBuild with\n.BR \"pkg\\-config \\-\\-cflags \\-\\-libs " package "\" .")
}

# ".BR name (section)" for each word "name.section".
function end_page(others,    words, count, i) {
	put(".SH SEE ALSO")
	count = split(others, words, " ")
	for (i = 1; i <= count; i++) {
		sub(/\./, " (", words[i])
		put(".BR " words[i] ")" (i < count ? "," : ""))
	}
	close(page)
}

function words_of(i,    all, f) {
	for (f = 1; f <= fields[i]; f++)
		all = all about[i, f] "\n"
	return all code[i] text[i] returns[i]
}

# The types that item i names, and those that they name in turn.
function put_types_of(i, shown,    words, t) {
	words = words_of(i)
	gsub(/\n/, " ", words)
	# UDREG's prototypes use typedefs.
	gsub(/udreg_[a-z_]+_t/, "struct &", words)
	for (t = 1; t <= n; t++) {
		if (kind[t] != "type" || t in shown || words !~ name[t] "(_t)?[^a-z_]")
			continue
		shown[t] = 1
		put_type(t)
		put_types_of(t, shown)
	}
}

function call_page(i,    shown, words, others, other) {
	begin_page(name[i], 3, brief[i])
	put(".PP")
	put_code(code[i])
	put(".SH DESCRIPTION")
	put(markup(brief[i]) ".")
	put_fields(i)
	put_text(text[i])
	split("", shown)
	put_types_of(i, shown)
	if (returns[i] != "") {
		put(".SH RETURN VALUE")
		put_text(returns[i], 1)
	}
	words = brief[i] words_of(i) " usrcache_last_error()"
	while (match(words, /(usrcache|UDREG)_[A-Za-z_]+\(\)/)) {
		other = substr(words, RSTART, RLENGTH - 2)
		words = substr(words, RSTART + RLENGTH)
		if (other != name[i] && !index(others " ", " " other ".3 "))
			others = others " " other ".3"
	}
	end_page(others " " (overview ? topic : "usrcache-cache") ".7")
}

function header_page(section,    i, calls) {
	begin_page(topic, section, brief[overview])
	put(".SH DESCRIPTION")
	put_text(text[overview], 1)
	for (i = 1; i <= n; i++) {
		if (kind[i] != "call")
			continue
		put((calls++ ? "" : ".SH CALLS\n") ".TP\n.BR " name[i] " (3)")
		put(markup(brief[i]) ".")
	}
	put(".SH TYPES")
	for (i = 1; i <= n; i++)
		if (kind[i] == "type")
			put_type(i)
	end_page("usrcache.1 " (section == 4 ? "" : "usrcache.4 ") \
		 (topic == "usrcache-cache" ? "" : "usrcache-cache.7"))
}

END {
	header = FILENAME
	sub(/^(lib\/include|uapi)\//, "", header)
	topic = header
	sub(/^.*\//, "", topic)
	sub(/(_pub)?\.h$/, "", topic)
	if (package != "")
		topic = "usrcache-" topic

	for (i = 1; i <= n; i++)
		if (kind[i] == "call")
			call_page(i)
	if (overview)
		header_page(package == "" ? 4 : 7)
}
