# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# The programs' own shells expand what is in single quotes here.
# shellcheck disable=SC2016
# "usrcache run", for host_test.sh.

NO_CALL='made no call that usrcache could serve'
ODD_NAME=$'a b\'c"d$(touch hacked)`e`\\f*;~\xff'

# launch NAME ARGUMENT...
launch() { record "$1" "$USRCACHE" run "${@:2}"; }

printed() { [ "$(<"$1.out")" = "$2" ]; }

# refused NAME STATUS PATTERN
refused() {
	exited "$1" "$2"
	grep -E -- "$3" "$1.err"
	[ ! -s "$1.out" ]
}

test_run_help() {
	launch help --help
	exited help 0
	grep 'Except under --remote=none, a remote key stays valid after ibv_dereg_mr' help.out
}

test_run_refuses_bad_command_lines() {
	launch bad --stats --
	refused bad 2 'name a program'
	launch bad --fast echo ran
	refused bad 2 "'--fast'"
	launch bad --remote=all echo ran
	refused bad 2 "exact, pages or none, not 'all'"
	launch bad --report= echo ran
	refused bad 2 'needs a folder'
	launch bad --print-env echo ran
	refused bad 2 "'echo'"
}

test_run_refuses_bad_variables() {
	USRCACHE_MAX_BYTES=lots launch bad echo ran
	refused bad 125 "USRCACHE_MAX_BYTES='lots'"
	USRCACHE_RUN_REMOTE=all launch bad echo ran
	refused bad 125 "USRCACHE_RUN_REMOTE='all'"
	USRCACHE_MAX_BYTES=1G USRCACHE_RUN_REMOTE='' launch good echo ran
	printed good ran
}

test_run_leaves_arguments_and_input_to_the_program() {
	launch words printf '[%s]' --stats '' -- "$ODD_NAME" -h
	printed words "[--stats][][--][$ODD_NAME][-h]"
	[ ! -s words.err ]
	launch name -- sh -c 'head -c 3 /proc/$$/cmdline | tr "\0" .; cat' <<<input
	printed name sh.input
}

test_run_becomes_the_program() {
	local pid state='grep -E "^Sig(Blk|Ign)" /proc/self/status; ls /proc/self/fd'

	"$USRCACHE" run --report tree sh -c 'echo $$ $PPID' >ids &
	pid=$!
	wait $pid
	[ "$(<ids)" = "$pid $BASHPID" ]

	launch status sh -c 'exit 77'
	exited status 77
	launch signal sh -c 'kill -TERM $$'
	exited signal 143

	trap '' USR1
	record bare sh -c "$state"
	launch state --report tree sh -c "$state"
	diff bare.out state.out
}

test_run_finds_programs_as_a_shell_does() {
	mkdir -p first/folder second
	echo 'echo "$0 $1"' | tee first/{both,unrunnable} second/{both,folder} >here
	chmod +x second/* here
	PATH=first:second::$PATH

	launch found both x
	printed found 'second/both x'
	launch found folder x
	printed found 'second/folder x'
	launch found here x
	printed found './here x'

	launch lost no-such-program
	refused lost 127 'no-such-program: command not found'
	launch lost ''
	refused lost 127 'not found'
	launch lost --stats ./no-such-program
	exited lost 127
	said lost 'No such file'
	launch denied unrunnable
	refused denied 126 'Permission denied'
	launch denied ./first
	refused denied 126 'Is a directory'
}

test_run_loads_the_library() {
	launch maps cat /proc/self/maps
	grep -F "$PRELOAD" maps.out
}

test_run_adds_to_ld_preload_once() {
	LD_PRELOAD='libm.so.6 libdl.so.2' launch list printenv LD_PRELOAD
	printed list "libm.so.6:libdl.so.2:$PRELOAD:$XPMEM"
	LD_PRELOAD=libm.so.6 launch list "$USRCACHE" run printenv LD_PRELOAD
	printed list "libm.so.6:$PRELOAD:$XPMEM"
	LD_PRELOAD='' launch list printenv LD_PRELOAD
	printed list "$PRELOAD:$XPMEM"

	cp "$PRELOAD" .
	cp "$PRELOAD" not-libusrcache-preload.so
	LD_PRELOAD=./libusrcache-preload.so::./not-libusrcache-preload.so launch list printenv LD_PRELOAD
	printed list "./not-libusrcache-preload.so:$PRELOAD:$XPMEM"
}

# Like conda's MVAPICH, this program finds a libxpmem of its own by an RPATH.
test_run_selects_our_libxpmem() {
	echo 'int xpmem_version(void) { return 42; }' | cc -shared -Wl,-soname,libxpmem.so.0 -o libxpmem.so.0 -xc -
	echo 'int xpmem_version(void); int main(void) { return xpmem_version() != 42; }' |
		cc -Wl,--disable-new-dtags,-rpath,"$WORK" -o has-its-own -xc - -xnone libxpmem.so.0
	./has-its-own
	launch ours ./has-its-own
	exited ours 1
	LD_PRELOAD=$WORK/libxpmem.so.0 launch chosen ./has-its-own
	exited chosen 0
}

test_run_passes_its_options_on() {
	launch none env
	[ "$(grep -c ^USRCACHE_ none.out)" = 0 ]
	launch all --stats --remote pages --report options printenv USRCACHE_RUN_{STATS,REMOTE,REPORT}
	printed all $'1\npages\n'"$WORK/options"
	launch nested --remote none --report options "$USRCACHE" run --remote exact \
		printenv USRCACHE_RUN_{REMOTE,REPORT}
	printed nested $'exact\n'"$WORK/options"
}

# The runtimes are those of always_ready.c.
test_run_keeps_the_users_runtime_variables() {
	launch ours printenv RUNTIME_{CACHE,HOOKS}
	printed ours $'n\n^patcher'
	RUNTIME_CACHE=y launch mine printenv RUNTIME_{CACHE,HOOKS}
	printed mine $'y\n^patcher'
	RUNTIME_CACHE='' launch empty --print-env
	[ "$(grep RUNTIME empty.out)" = 'export RUNTIME_HOOKS=^patcher' ]
}

test_run_makes_the_report_folder() {
	local pids=() pid

	for _ in {1..8}; do
		"$USRCACHE" run --report "deep/er/$ODD_NAME/" bash -c 'cd /; :' &
		pids+=($!)
	done
	for pid in "${pids[@]}"; do
		wait "$pid"
		jq -e '[.hits, .misses, .registrations] == [0, 0, 0]' "deep/er/$ODD_NAME"/*."$pid".json
	done

	touch file
	launch bad --report file echo ran
	refused bad 125 "'file': Not a directory"
	launch bad --report file/below echo ran
	refused bad 125 'Not a directory'
}

test_print_env_gives_the_same_set_up() {
	local options=(--stats --remote=none --report "$ODD_NAME"$'\n.') shell

	env -i LD_PRELOAD=libm.so.6 "$USRCACHE" run "${options[@]}" --print-env >commands
	for shell in sh bash; do
		env -i LD_PRELOAD=libm.so.6 "$USRCACHE" run "${options[@]}" $shell -c 'exec env -0' |
			sort -z >launched
		env -i $shell -c '. ./commands; exec env -0' | sort -z | cmp - launched
	done
	[ ! -e hacked ]
}

# Slurm takes all that follows "=" for the value. docs/command.md has this pipe.
test_print_env_in_a_task_prolog() {
	env -i "$USRCACHE" run --report "$ODD_NAME" --print-env | xargs -r -L 1 >prolog
	env -i "$USRCACHE" run --report "$ODD_NAME" /usr/bin/env | sed 's/^/export /' | diff -a - prolog
}

test_run_says_when_there_was_no_call() {
	launch dynamic --stats --report dynamic true
	said dynamic "true: $NO_CALL"
	jq -se 'map(.served) == [false]' dynamic/*
}

test_run_speaks_for_a_static_program() {
	local program loader

	echo 'int main(void) { return 7; }' >seven.c
	"${CC:-cc}" -static -o static seven.c
	"${CC:-cc}" -static-pie -fPIE -o static-pie seven.c
	printf '#! %s -x\n' ./static >script
	chmod +x script
	for program in static static-pie script; do
		PMIX_RANK=3 launch static --stats --report "of-$program" "./$program"
		exited static 7
		said static "$program rank 3: $NO_CALL"
		jq -se "map([.program, .served, .hits]) == [[\"$program\", false, 0]]" "of-$program"/*
	done
	launch quiet ./static
	[ ! -s quiet.err ]
	USRCACHE_RUN_STATS=0 launch quiet --report quiet ./static
	[ ! -s quiet.err ]
	USRCACHE_RUN_STATS=1 launch inherited ./static
	said inherited "$NO_CALL"

	# The loader has no interpreter either, but the library speaks for what it runs.
	loader=$(ldd /bin/true | awk '$1 ~ /^\// { print $1 }')
	launch loader --stats "$loader" /bin/true
	said loader "$NO_CALL"
}

# install_with LIBDIR: into ./prefix, from a copy of the build so as to leave that alone.
install_with() {
	local copy=$WORK/copy

	[ -d "$copy" ] || { mkdir "$copy"; cp -a "$BUILT"/{obj,lib} "$copy"; }
	make -s -C "$HERE/../.." O="$copy" prefix="$WORK/prefix" libdir="$WORK/prefix/$1" \
		install-tool install-preload install-xpmem-private "$copy/tool/usrcache-always-ready"
	cp "$copy/tool/usrcache-always-ready" prefix/bin
}

test_run_from_a_prefix_that_has_moved() {
	local libdir name

	for libdir in lib64 lib/x86_64-linux-gnu; do
		rm -rf moved
		install_with $libdir
		mv prefix moved
		ln -sf moved/bin/usrcache-always-ready link
		record moved ./link run printenv LD_PRELOAD
		printed moved "$WORK/moved/$libdir/libusrcache-preload.so:$WORK/moved/$libdir/${XPMEM#"$BUILT"/lib/}"
		moved/bin/usrcache report --help
	done

	for name in 'a b' a:b '$LIB'; do
		mv moved "$name"
		record odd "./$name/bin/usrcache-always-ready" run echo ran
		refused odd 125 'LD_PRELOAD cannot hold'
		mv "$name" moved
	done

	rm -r moved/lib*
	record incomplete ./link run sh -c 'echo "${LD_PRELOAD-unset}"'
	printed incomplete unset
	said incomplete "no $WORK/moved/$libdir/libusrcache-preload.so.* without the cache"
	record incomplete ./link report .
	refused incomplete 1 'not in this build.*jansson'
}

test_run_checks_and_passes_on_the_gpu_list() {
	local list

	for list in '' nvidia 'cuda,' ,ze cud cuda,,ze cudaze; do
		launch bad --gpu="$list" echo ran
		refused bad 2 "cuda, rocm or ze.* not '$list'"
	done
	USRCACHE_RUN_GPU=all launch bad echo ran
	refused bad 125 "USRCACHE_RUN_GPU='all'"

	launch nested --gpu=ze,cuda,rocm "$USRCACHE" run printenv USRCACHE_RUN_GPU
	printed nested ze,cuda,rocm
	USRCACHE_RUN_GPU=ze launch commands --gpu cuda --print-env
	grep -x 'export USRCACHE_RUN_GPU=cuda' commands.out
}

test_run_says_what_the_gpu_switch_lacks() {
	local launcher=gpu/bin/usrcache-always-ready

	mkdir -p gpu/{bin,lib}
	cp "$USRCACHE" gpu/bin
	cp "$PRELOAD" gpu/lib
	record lacking $launcher run --gpu=cuda echo ran
	printed lacking ran
	said lacking "no $WORK/gpu/lib/libusrcache-gpu.so.1, so GPU memory is not cached"
	record lacking $launcher run --gpu=cuda --require echo ran
	refused lacking 125 'no .*/libusrcache-gpu.so.1: install'

	cp "$BUILT/preload/gpu/libusrcache-gpu.so.1" gpu/lib
	record present $launcher run --gpu=rocm echo ran
	printed present ran
	[ ! -s present.err ]
	record present $launcher run --gpu=cuda --require echo ran
	printed present ran
	record lacking $launcher run --gpu=rocm --require echo ran
	refused lacking 125 'gpu=rocm: The stand-in has no such driver'
}

# Each library that the command loads delays every rank.
test_run_loads_no_large_library() {
	ldd "$BUILT/bin/usrcache" >libraries
	[ "$(grep -cE 'libibverbs|libibumad|libnl|jansson' libraries)" = 0 ]
}
