# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# "usrcache report" on many jobs' folders, for host_test.sh.

# Owners whose names no system knows.
ANN=61001 BOB=61002 EVE=61003

# task FILE JOB PROGRAM STEP...: a report that the library wrote. pretender.c has the steps.
task() {
	local folder

	folder=$(mktemp -d task.XXXXXX)
	SLURM_JOB_ID=$2 pretend "$folder" 0 "${@:4}"
	mkdir -p "$(dirname "$1")"
	jq -c --arg program "$3" '.program = $program' "$folder"/* >"$1"
}

# amend FILE FILTER
amend() {
	jq -c "$2" "$1" >amended
	cat amended >"$1"
}

# multiply FILE FOLDER COUNT: copies the file, and puts each copy's number in place of every "@".
multiply() {
	mkdir -p "$2"
	awk -F @ -v folder="$2" -v count="$3" '{
		for (i = 1; i <= count; i++) {
			file = folder "/" i ".json"
			for (field = 1; field <= NF; field++)
				printf "%s%s", $field, (field < NF ? i : "\n") >file
			close(file)
		}
	}' "$1"
}

# give UID PATH...: the reports that follow find that this user owns these trees.
give() {
	local path

	for path in "${@:2}"; do
		echo "chown -hR $1 ${path@Q}"
	done >>"owners.$BASHPID"
}

# summarize NAME ARGUMENT...: in both forms, after any gifts.
# Where files cannot be given away, fakeroot pretends that they are.
summarize() {
	local gifts=: root=() report

	if [ -e "owners.$BASHPID" ]; then
		gifts=$(<"owners.$BASHPID")
		touch gift
		chown $ANN gift 2>/dev/null || root=(env FAKEROOTDONTTRYCHOWN=1 fakeroot)
	fi
	report=("${root[@]}" bash -ec "$gifts"$'\n''exec "$@"' - "$USRCACHE" report)
	record "$1" "${report[@]}" --json "${@:2}"
	record "$1-table" "${report[@]}" "${@:2}"
}

# rows NAME KEY FIELDS EXPECTED: compares some fields of each object in an array.
rows() { json "$1" "[.$2[] | [$3]] == $4"; }

is_plain_ascii() { [ "$(cat "$@" | LC_ALL=C tr -d ' -~\n' | wc -c)" = 0 ]; }

make_spool() {
	task "$1/ann/2026-12/10/a.1.json" 10 lmp guarded stale stale
	task "$1/ann/2026-12/10/a.2.json" 10 lmp guarded stale KILL
	task "$1/ann/2026-12/10/a.3.json" 10 bash
	task "$1/ann/2026-12/11/a.4.json" 11 wrf unguarded
	task "$1/bob/2026-12/12/b.1.json" 12 lmp guarded
	task "$1/bob.x1/2026-12/12/b.2.json" 12 lmp guarded stale
	task "$1/bob/2026-12/13/b.3.json" 13 '(unknown)'
	amend "$1/bob/2026-12/13/b.3.json" '.finished = false | .note = "never loaded the guard"'
	task "$1/bob/2026-11/9/b.4.json" 9 wrf unguarded
	chmod 1777 "$1"
	give $ANN "$1/ann"
	give $BOB "$1"/bob*
}

test_summary_of_a_month() {
	make_spool month
	summarize month month/*/2026-12
	exited month 0
	[ ! -s month.err ]
	json month '[.protected, .stale_hits_prevented, .processes, .job, .jobs, .job_count, .user_count,
		.protected_processes, .unprotected_processes, .no_cache_processes, .unfinished_processes] ==
		[false, 4, 7, null, ["10", "11", "12", "13"], 4, 2, 4, 1, 2, 2]'
	rows month applications '.program, .stale_hits_prevented, .processes, .job_count, .user_count' \
		'[["lmp", 4, 4, 2, 2], ["wrf", 0, 1, 1, 1], ["(unknown)", 0, 1, 1, 1], ["bash", 0, 1, 1, 1]]'
	rows month users '.uid, .user, .stale_hits_prevented, .job_count, .unfinished_processes' \
		"[[$ANN, null, 3, 2, 1], [$BOB, null, 1, 2, 1]]"
	rows month runtimes '.runtime, .version, .stale_hits_prevented, .unprotected_processes' \
		'[["UCX", "1.19.0", 4, 0], ["libfabric", "1.17", 0, 1]]'
	rows month guarded '.uid, .program, .runtime, .stale_hits_prevented, .example_job' \
		"[[$ANN, \"lmp\", \"UCX\", 3, \"10\"], [$BOB, \"lmp\", \"UCX\", 1, \"12\"]]"
	rows month unguarded '.uid, .program, .runtime, .why, .example_job' \
		"[[$ANN, \"wrf\", \"libfabric\", \"its hooks are not reached\", \"11\"]]"

	sed -i 's/ \(did not finish\|had no cache\).*/ \1/' month-table.out
	table_is month <<-EOF
		protected NO
		stale hits prevented 4
		processes 7, in 4 jobs of 2 users
		protected 4
		NOT protected 1
		no cache found 2

		APPLICATION STALE-HITS PROTECTED UNPROTECTED JOBS USERS
		lmp 4 4 0 2 2
		wrf 0 0 1 1 1

		USER STALE-HITS PROTECTED UNPROTECTED JOBS LEFT-OUT
		$ANN 3 2 1 2 0
		$BOB 1 2 0 2 0

		RUNTIME STALE-HITS PROTECTED UNPROTECTED JOBS USERS
		UCX 1.19.0 4 4 0 2 2
		libfabric 1.17 0 0 1 1 1

		NOT protected: its hooks are not reached
		APPLICATION USER RUNTIME PROCESSES JOBS SUCH-AS
		wrf $ANN libfabric 1.17 1 1 11

		No cache was found in any process of (unknown) (1), bash (1).

		PROCESSES JOBS USERS NOTE
		1 1 1 did not finish
		1 1 1 had no cache
		1 1 1 never loaded the guard
	EOF
}

test_summary_keeps_the_keys_of_a_job() {
	two_ranks keys
	task keys/2.json 7 app guarded unguarded stale segment
	summarize keys keys
	summarize forced --summary keys
	json keys 'has("users") | not'
	json forced ". as \$summary | $(<keys.out) | to_entries | all(.value == \$summary[.key])"
	rows forced users '.user // (.uid | tostring)' "[[\"$(id -un || true)\"]]"
	grep -Ex -- '--cache hit rate +97.5%, in 2 processes' forced-table.out
}

test_summary_is_chosen_by_what_the_folder_holds() {
	make_spool chosen
	summarize chosen chosen
	json chosen '.processes == 8 and .job_count == 5'

	# Anyone may drop a report in the spool itself.
	task chosen/stray.json 1 app guarded
	summarize chosen chosen
	json chosen '.processes == 9 and .job_count == 6'

	mkdir chosen/ann/2026-12/10/output
	echo '{}' >chosen/ann/2026-12/10/output/results.json
	summarize chosen chosen/ann/2026-12/10
	exited chosen 0
	json chosen '.processes == 3 and (has("users") | not)'
	[ ! -s chosen.err ]

	task chosen/ann/2026-12/10/retry/1.json 10 app guarded
	summarize chosen chosen/ann/2026-12/10
	exited chosen 0
	json chosen '.processes == 3 and (has("users") | not)'
	said chosen 'more reports, which --summary adds'

	echo '{}' >chosen/bob/settings.json
	summarize chosen chosen/bob
	json chosen '.processes == 3 and .skipped_count == 1'
}

test_summary_takes_the_user_from_the_owner() {
	task forged/$ANN/2026-12/5/1.json 5 app guarded
	task forged/$ANN/2026-12/5/2.json 5 app unguarded
	amend forged/$ANN/2026-12/5/2.json ". + {uid: $ANN, user: \"root\"}"
	give $ANN forged/$ANN
	give $EVE forged/$ANN/2026-12/5/2.json
	summarize forged forged
	rows forged users '.uid, .unprotected_processes' "[[$EVE, 1], [$ANN, 0]]"
	json forged '.job_count == 2 and .applications[0].job_count == 2'
}

test_summary_takes_a_folder_for_a_job_without_an_id() {
	task idless/a/1.json '' app guarded
	cp idless/a/{1,2}.json
	cp -r idless/{a,b}
	process idless/c/old.json 'del(.protected, .stale_hits_prevented, .caches, .job, .finished,
		.stale_hits, .xpmem_segments, .xpmem_attachments) | .hits = 9'
	summarize idless idless
	exited idless 0
	json idless '[.processes, .job_count, .jobs, .hits, .protected_processes, .no_cache_processes] ==
		[5, 3, [], 9, 4, 0]'
	grep -Ex ' +of release 1.1.0 +1' idless-table.out
}

test_summary_shares_stale_hits_among_runtimes() {
	local five=(stale stale stale stale stale)

	task shares/a/1.json 1 app guarded "${five[@]}"
	summarize shares shares
	json shares '[.runtimes[0].stale_hits_prevented, .stale_hits_inferred] == [5, 0]'

	task shares/a/1.json 1 app guarded unguarded "${five[@]}"
	jq '.stale_hits_prevented = 100 | .stale_hits[1].runtime = "libfabric" | .caches += .caches' \
		shares/a/1.json >shares/a/2.json
	summarize shares shares
	rows shares runtimes '.runtime, .stale_hits_prevented, .protected_processes, .unprotected_processes' \
		'[["UCX", 8, 2, 0], ["libfabric", 1, 0, 2]]'
	json shares '[.stale_hits_prevented, .stale_hits_inferred, .stale_hits_unattributed] == [105, 1, 96]'
	grep 'inferred for 1 of the stale hits, and unknown for 96' shares-table.out
}

test_summary_counts_a_file_once() {
	task once/a/b/1.json 1 app guarded stale
	task once/c/2.json 2 app guarded stale
	ln once/c/2.json once/a/same.json
	cp -r once/c once/.snapshot
	ln -s once alias
	summarize once once/a/b once ./once/ once/a alias/a/b alias "$PWD/once/c"
	exited once 0
	json once '[.processes, .stale_hits_prevented] == [2, 2]'
}

test_summary_follows_no_link() {
	task outside/1.json 1 secret guarded
	task links/eve/2026-12/2/1.json 2 app guarded
	ln -s "$PWD/outside" links/eve/2026-12/folder
	ln -s "$PWD/outside/1.json" links/eve/2026-12/2/file.json
	ln -s .. links/eve/2026-12/loop
	summarize links links
	json links '.processes == 1'
	said links 'left out links/eve/2026-12/2/file.json: it is a symbolic link'

	# A pattern of the shell's matches a link, too.
	mkdir links/other
	ln -s "$PWD/outside" links/other/2026-12
	give $EVE links/*
	give $ANN outside
	summarize links links/*/2026-12/
	json links '.processes == 1'
	grep "left out links/other/2026-12/: another user's symbolic link" links.err

	# In one job's folder a link counts, but only if its owner could have copied the file.
	summarize links links/eve/2026-12/2
	json links '.processes == 1'
	give $EVE outside
	summarize links links/eve/2026-12/2
	json links '.processes == 2'
}

test_summary_outlasts_odd_entries() {
	local deep

	task odd-tree/ann/1/1.json 1 app guarded stale
	deep=odd-tree/eve$(printf '/d%.0s' {1..1000})
	mkdir -p "$deep" odd-tree/eve/folder.json
	cp odd-tree/ann/1/1.json odd-tree/eve/folder.json
	mkfifo odd-tree/eve/fifo.json pipe
	truncate -s 100G odd-tree/eve/huge.json
	: >odd-tree/eve/empty.json
	summarize odd-tree odd-tree pipe $'absent\e'
	exited odd-tree 1
	json odd-tree '[.processes, .skipped_count, .empty_count, .damaged_count] == [2, 6, 1, 1]'
	grep -Ex 'left out +6: 1 damaged, 1 empty, 4 not read' odd-tree-table.out
	grep -E '(/d){16}: the folder is more than 16 levels down' odd-tree.err
	grep 'fifo.json: it is not a regular file' odd-tree.err
	grep 'left out pipe: .*Not a directory' odd-tree.err
	grep -F 'left out absent\x1b: the folder cannot be listed: No such file' odd-tree.err
}

test_summary_keeps_text_as_text() {
	local text='"\u001b[2J\"%s\n\u202e" + "x" * 5000' folder=$'texts/\e]0;\xff\a'

	task "$folder/1.json" 1 app unguarded stale
	amend "$folder/1.json" "($text) as \$text | .program = \$text | .job = \$text |
		.caches[] += {runtime: \$text, version: \$text, why: \$text}"
	process "$folder/2.json" ".note = ($text) | .program = .note"
	printf '\033' >"$folder/3.json"
	summarize texts texts
	json texts "[.unguarded[0] | .program, .runtime, .version, .why, .example_job] + [.notes[0].note] ==
		[range(6) | $text]"
	is_plain_ascii texts{,-table}.{out,err}
	grep -E '^\\x1b\[2J"%s\\x0a\\xe2\.\.\. +1 +0 +1 +1 +1$' texts-table.out
	[ "$(wc -L <texts-table.out)" -lt 400 ]
}

test_summary_is_not_spoilt_by_huge_counts() {
	task counts/z/1/1.json 1 honest guarded stale
	sed 's/"stale_hits_prevented":1/"stale_hits_prevented":72057594037927936/; s/honest/liar/' \
		counts/z/1/1.json >huge
	multiply huge counts/eve/2 300
	sed 's/72057594037927936/9223372036854775807/' huge >counts/eve/2/0.json
	give $ANN counts/z
	give $EVE counts/eve
	summarize counts counts
	said counts "eve/2/0.json: 'stale_hits_prevented' is too large to add"
	json counts ".processes == 301 and (.users[1] | [.uid, .stale_hits_prevented]) == [$ANN, 1]"
	grep '^{"protected":true,"stale_hits_prevented":9223372036854775807,' counts.out
}

test_summary_is_not_crowded_by_endless_names() {
	task names/z/1/1.json 1 honest unguarded stale
	jq -c '("x" * 8000) as $long | .stale_hits_prevented = 1000 | .program = "@" + $long |
		.caches[0] += {version: ("@" + $long), why: "@"} |
		.uncached = {("@" + $long): {count: 1, why: $long, remedy: $long}}' names/z/1/1.json >named
	multiply named names/eve/2 1500
	jq -c '.stale_hits_prevented = 1000 | .program = "p@" | .caches[0] += {version: "v@", why: "w@"}' \
		names/z/1/1.json >named
	multiply named names/eve/1 60
	give $ANN names/z
	give $EVE names/eve
	summarize names names
	exited names 0
	rows names users '.uid, .processes, .abridged' "[[$EVE, 1560, true], [$ANN, 1, false]]"
	json names '([.applications[].processes] | add) == 1561 and .applications[0].program == "(other)"'
	[ "$(wc -c <names.out)" -lt 2000000 ]
	grep -E '^honest +1 +0 +1 +1 +1$' names-table.out
	grep -E '^libfabric 1.17 +1 ' names-table.out
	grep -E "^  honest +$ANN +libfabric 1.17 " names-table.out
	grep -A 1 'too many different names' names-table.out | grep "^$EVE"
	[ "$(grep -c '^and [0-9]* more, which --all shows' names-table.out)" = 3 ]
	[ "$(wc -l <names-table.out)" -lt 160 ]

	summarize names --all names
	[ "$(grep -cE '^p[0-9]+ ' names-table.out)" = 60 ]
}

test_summary_names_only_some_damaged_files() {
	echo '{"usrcache_report": @' >cut-short
	multiply cut-short flood/eve/1 1000
	task flood/z/2/1.json 2 app guarded
	: >flood/z/2/2.json
	give $EVE flood/eve
	give $ANN flood/z
	summarize flood flood
	exited flood 1
	json flood '[.skipped_count, (.skipped | length), .skipped[-1].file] == [1001, 11, "flood/z/2/2.json"]'
	rows flood users '.uid, .skipped_count' "[[$ANN, 1], [$EVE, 1000]]"
	[ "$(wc -l <flood.err)" = 11 ]
	grep 'left out 991 more, which --all names' flood.err
	summarize flood --all flood
	[ "$(wc -l <flood.err)" = 1001 ]

	cp flood/z/2/1.json flood/eve/1/good.json
	summarize flood flood/eve/1
	json flood '(.skipped | length) == 1000'
	[ "$(wc -l <flood.err)" = 101 ]
}

# The names of these files take more memory than the search holds at once.
test_summary_reads_a_folder_in_batches() {
	task batches/a/z.json 1 app guarded
	seq -f "batches/a/%0245.0f.json" 32000 | xargs touch
	summarize batches batches
	json batches '[.processes, .empty_count] == [1, 32000]'
}

test_summary_shows_progress_on_a_terminal() {
	task slow/a/0.json 1 app guarded
	multiply slow/a/0.json slow/b 1100
	summarize slow slow
	[ ! -s slow.err ]
	script -qec "${USRCACHE@Q} report --json slow >terminal.out" /dev/null </dev/null >terminal
	cmp slow.out terminal.out
	[ "$(grep -o $'\rusrcache report: reading folder 3, file [0-9]*' terminal | wc -l)" = 2 ]
	grep -E $'file 997\r {40,}\r$' terminal
}

test_summary_without_reports() {
	mkdir -p bare/{a,b}
	summarize bare bare/*
	refused bare 1 'no report in these 2 folders'
	: >bare/a/1.json
	summarize bare bare
	refused bare 1 'left out bare/a/1.json: it is empty'
}
