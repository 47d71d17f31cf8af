# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# The programs' own shells expand what is in single quotes here.
# shellcheck disable=SC2016
# "usrcache run", for host_test.sh.

NO_CALL='made no call that usrcache could serve'
NO_CACHE='had no cache of UCX, libfabric or Open MPI to guard'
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
	grep 'Under --remote=exact or pages, a remote key stays valid after ibv_dereg_mr' help.out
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
	local name

	USRCACHE_MAX_BYTES=lots launch bad --cache echo ran
	refused bad 125 "USRCACHE_MAX_BYTES='lots'"
	USRCACHE_MAX_BYTES=lots launch unused echo ran
	printed unused ran
	for name in USRCACHE_RUN_{STATS,REQUIRE,CACHE}; do
		record bad env "$name=maybe" "$USRCACHE" run echo ran
		refused bad 125 "$name='maybe' is not valid: use 1 or 0"
	done
	USRCACHE_RUN_REMOTE=all launch bad echo ran
	refused bad 125 "USRCACHE_RUN_REMOTE='all'"
	USRCACHE_MAX_BYTES=1G USRCACHE_RUN_REMOTE='' launch good --cache echo ran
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
	trap '' XFSZ
	record bare sh -c "$state"
	launch state sh -c "$state"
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

# preloads LIBRARY ARGUMENT...: of our two libraries, the program has that one alone.
preloads() {
	launch maps "${@:2}" cat /proc/self/maps
	[ "$(grep -o '/.*/libusrcache-.*' maps.out | sort -u)" = "$1" ]
}

test_run_loads_one_library() {
	preloads "$GUARD"
	USRCACHE_RUN_CACHE=off preloads "$GUARD"
	LD_PRELOAD=$PRELOAD preloads "$GUARD"
	preloads "$PRELOAD" --cache
	preloads "$PRELOAD" --remote=none
	preloads "$PRELOAD" --gpu=cuda
	USRCACHE_RUN_CACHE=yes preloads "$PRELOAD"
	USRCACHE_RUN_CACHE=no preloads "$PRELOAD" --cache
	USRCACHE_RUN_REMOTE=exact preloads "$PRELOAD"
	USRCACHE_RUN_GPU=cuda preloads "$PRELOAD"
	preloads "$PRELOAD" --cache "$USRCACHE" run
	preloads "$PRELOAD" "$USRCACHE" run --cache
}

test_run_adds_to_ld_preload_once() {
	LD_PRELOAD='libm.so.6 libdl.so.2' launch list printenv LD_PRELOAD
	printed list "libm.so.6:libdl.so.2:$GUARD:$XPMEM"
	LD_PRELOAD=libm.so.6 launch list "$USRCACHE" run printenv LD_PRELOAD
	printed list "libm.so.6:$GUARD:$XPMEM"
	LD_PRELOAD='' launch list printenv LD_PRELOAD
	printed list "$GUARD:$XPMEM"

	cp "$GUARD" .
	echo 'int unused;' | cc -shared -o not-libusrcache-guard.so -xc -
	LD_PRELOAD=./libusrcache-guard.so::./not-libusrcache-guard.so launch list printenv LD_PRELOAD
	printed list "./not-libusrcache-guard.so:$GUARD:$XPMEM"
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
	launch all --stats --require --remote pages --report options \
		printenv USRCACHE_RUN_{STATS,REQUIRE,CACHE,REMOTE,REPORT}
	printed all $'1\n1\n1\npages\n'"$WORK/options"
	launch nested --remote none --report options "$USRCACHE" run --remote exact \
		printenv USRCACHE_RUN_{REMOTE,REPORT}
	printed nested $'exact\n'"$WORK/options"
}

test_run_reads_a_switch_in_any_words() {
	local word

	for word in 0 no Off false ''; do
		USRCACHE_RUN_STATS=$word launch off true
		exited off 0
		[ ! -s off.err ]
	done
	for word in 1 yes ON true; do
		USRCACHE_RUN_STATS=$word launch on true
		said on "$NO_CACHE"
	done
}

# Nothing but LD_PRELOAD changes what a runtime does, so a script that replaces it loses no cache.
test_run_is_stock_once_ld_preload_is_replaced() {
	local script=(bash -c 'LD_PRELOAD=libm.so.6 exec env')

	env -i "${script[@]}" >stock
	env -i "$USRCACHE" run --cache --require --report replaced "${script[@]}" >launched
	grep -v ^USRCACHE_RUN_ launched | sort | diff - <(sort stock)
	sum replaced
	json replaced '[.protected, .processes, .unfinished_processes] == [null, 1, 1]'
	grep 'did not finish.*exec()' replaced-table.out
}

test_run_leaves_one_report_for_a_wrapper_that_execs() {
	local wrapper

	printf '#!/bin/sh\nexec "$@"\n' >script-wrapper
	chmod +x script-wrapper
	printf '#include <unistd.h>\nint main(int n, char **v) { return execvp(v[1], v + 1); }\n' |
		"${CC:-cc}" -static -o static-wrapper -xc -
	for wrapper in {script,static}-wrapper; do
		launch wrapped --report "by-$wrapper" "./$wrapper" ./script-wrapper /bin/true
		jq -se 'map([.program, .finished]) == [["true", true]]' "by-$wrapper"/*
	done
}

# Standard error is a file too, so even a complaint is beyond the limit.
test_run_under_a_limit_on_file_size() {
	local option program

	echo 'int main(void) { return 7; }' >seven.c
	"${CC:-cc}" -o dynamic-seven seven.c
	"${CC:-cc}" -static -o static-seven seven.c
	for program in ./{dynamic,static}-seven; do
		for option in --stats --report=limited; do
			record limited prlimit --fsize=0 "$USRCACHE" run $option "$program"
			exited limited 7
			record limited prlimit --fsize=0 "$USRCACHE" run --cache $option "$program"
			exited limited 7
		done
	done
	prlimit --fsize=0 "$USRCACHE" run --report limited true 2>&1 | grep 'cannot write.*ulimit -f'
	record limited prlimit --fsize=0 "$USRCACHE" run ./no-such-program
	exited limited 127
}

# sanitized NAME [CODE]: builds a program whose overflow AddressSanitizer catches.
sanitized() {
	printf '%s\n' '#include <stdlib.h>' "${2-}" \
		'int main(int n, char **v) { char *volatile p = malloc(1); p[n - 1] = 0; free(p); }' |
		gcc -fsanitize=address -o "$1" -xc -
}

# stays_sanitized STATUS ARGUMENT...: it runs, and an overflow ends it with that status.
stays_sanitized() {
	launch sound "${@:2}"
	exited sound 0
	[ ! -s sound.err ]
	launch overflow "${@:2}" overflow
	refused overflow "$1" heap-buffer-overflow
}

test_run_a_sanitized_program() {
	local mode

	sanitized plain-asan
	sanitized own-options 'const char *__asan_default_options(void) { return "exitcode=42"; }'
	sanitized reads-link-map 'extern char _r_debug[]; char first_byte(void) { return *_r_debug; }'
	for mode in -- --cache; do
		stays_sanitized 1 $mode ./plain-asan
		stays_sanitized 1 $mode ./reads-link-map
		stays_sanitized 1 $mode sh -c 'exec "$@"' wrapper ./plain-asan
		ASAN_OPTIONS=exitcode=9 stays_sanitized 9 $mode ./plain-asan
		ASAN_OPTIONS=exitcode=9 stays_sanitized 9 $mode sh -c 'exec "$@"' wrapper ./plain-asan
		stays_sanitized 42 $mode ./own-options
		ASAN_OPTIONS=exitcode=9 stays_sanitized 9 $mode ./own-options
		stays_sanitized 42 $mode sh -c 'exec "$@"' wrapper ./own-options
		stays_sanitized 9 $mode env ASAN_OPTIONS=exitcode=9 ./own-options
	done
	launch others printenv ASAN_OPTIONS
	exited others 1
}

# They are nameless while AddressSanitizer starts, and no longer.
test_a_sanitized_program_sees_the_preloaded_libraries() {
	gcc -D_GNU_SOURCE -fsanitize=address -o list-libraries -xc - <<-'EOF'
		#include <link.h>
		#include <stdio.h>
		const char *__asan_default_options(void) { return ""; }
		static int show(struct dl_phdr_info *object, size_t size, void *arg) { return puts(object->dlpi_name) < 0; }
		int main(void) { return dl_iterate_phdr(show, NULL); }
	EOF
	record listed env LD_PRELOAD="$GUARD:$PRELOAD:$XPMEM" ./list-libraries
	exited listed 0
	grep -F "$BUILT/" listed.out | diff - <(printf '%s\n' "$GUARD" "$PRELOAD" "$XPMEM")
}

# The user has turned the check off, since a library of the program's comes before the sanitizer.
test_a_sanitized_program_keeps_the_names_of_its_own_libraries() {
	gcc -D_GNU_SOURCE -shared -fPIC -o libnamed.so -xc - <<-'EOF'
		#include <dlfcn.h>
		#include <stdio.h>
		static __attribute__((constructor)) void start(void) { Dl_info self; dladdr(start, &self); puts(self.dli_fname); }
	EOF
	sanitized after-a-library
	record named env ASAN_OPTIONS=verify_asan_link_order=0 LD_PRELOAD="$GUARD:$PWD/libnamed.so" ./after-a-library
	exited named 0
	[ "$(<named.out)" = "$PWD/libnamed.so" ]
}

# The sanitizer crashes if a preloaded library has brought the dynamic linker ahead of it.
test_a_plain_program_may_link_a_sanitized_library() {
	echo 'int zero(void) { return 0; }' | gcc -fsanitize=address -shared -fPIC -o libsanitized.so -xc -
	echo 'int zero(void); int main(void) { return zero(); }' | gcc -o unsanitized -xc - -xnone "$PWD/libsanitized.so"
	for library in "" "$GUARD" "$PRELOAD" "$XPMEM"; do
		ASAN_OPTIONS=verify_asan_link_order=0 LD_PRELOAD=$library ./unsanitized
	done
}

# As a file system in user space does, this library gives out descriptors that the kernel does not know.
test_run_reports_through_a_preloaded_file_system() {
	gcc -shared -fPIC -o libfiles.so -xc - <<-'EOF'
		#include <sys/syscall.h>
		long syscall(long number, ...);
		#define FIRST 1000000
		#define REAL(fd) (long)((fd) < FIRST ? (fd) : (fd) - FIRST)
		int open(const char *path, int flags, int mode)
		{
			int fd = syscall(SYS_openat, -100L, path, (long)flags, (long)mode);

			return fd >= 0 && __builtin_strstr(path, ".json") ? fd + FIRST : fd;
		}
		int fstat(int fd, void *status) { return syscall(SYS_fstat, REAL(fd), status); }
		int __fxstat(int version, int fd, void *status) { return fstat(fd, status); }
		int close(int fd) { return syscall(SYS_close, REAL(fd)); }
		long pwrite(int fd, void *bytes, long len, long at) { return syscall(SYS_pwrite64, REAL(fd), bytes, len, at); }
	EOF
	LD_PRELOAD=$PWD/libfiles.so launch virtual --report virtual-reports /bin/true
	exited virtual 0
	[ "$(find virtual-reports -type f | wc -l)" = 1 ]
	jq -e '.usrcache_report' virtual-reports/*.json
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
	launch guard --stats true
	said guard "true: $NO_CACHE"
	launch dynamic --cache --stats --report dynamic true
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
		said static "$program rank 3: $NO_CACHE"
		jq -se "map([.program, .served, .hits]) == [[\"$program\", false, 0]]" "of-$program"/*
	done
	launch quiet ./static
	[ ! -s quiet.err ]
	USRCACHE_RUN_STATS=0 launch quiet --report quiet ./static
	[ ! -s quiet.err ]
	USRCACHE_RUN_STATS=no launch quiet ./static
	[ ! -s quiet.err ]
	USRCACHE_RUN_STATS=1 launch inherited --cache ./static
	said inherited "$NO_CALL"

	# The loader has no interpreter either, but the library speaks for what it runs.
	loader=$(ldd /bin/true | awk '$1 ~ /^\// { print $1 }')
	launch loader --stats "$loader" /bin/true
	said loader "$NO_CACHE"
}

# install_with LIBDIR: into ./prefix, from a copy of the build so as to leave that alone.
install_with() {
	local copy=$WORK/copy

	[ -d "$copy" ] || { mkdir "$copy"; cp -a "$BUILT"/{obj,lib} "$copy"; }
	make -s -C "$HERE/../.." O="$copy" prefix="$WORK/prefix" libdir="$WORK/prefix/$1" \
		install-{tool,guard,preload,xpmem-private} "$copy/tool/usrcache-always-ready"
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
		printed moved "$WORK/moved/$libdir/libusrcache-guard.so:$WORK/moved/$libdir/${XPMEM#"$BUILT"/lib/}"
		moved/bin/usrcache report --help
	done

	for name in 'a b' a:b '$LIB'; do
		mv moved "$name"
		record odd "./$name/bin/usrcache-always-ready" run echo ran
		refused odd 125 'LD_PRELOAD cannot hold'
		mv "$name" moved
	done

	rm moved/$libdir/libusrcache-preload.so
	record uncached ./link run --cache printenv LD_PRELOAD
	grep "^$WORK/moved/$libdir/libusrcache-guard.so:" uncached.out
	said uncached "no $WORK/moved/$libdir/libusrcache-preload.so.* without --cache"
	record uncached ./link run --cache --require echo ran
	refused uncached 125 'no .*/libusrcache-preload.so: install'

	rm -r moved/lib*
	record incomplete ./link run sh -c 'echo "${LD_PRELOAD-unset}"'
	printed incomplete unset
	said incomplete "no $WORK/moved/$libdir/libusrcache-guard.so.* runs unguarded"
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

test_run_requires_a_driver_that_the_real_library_accepts() {
	LD_LIBRARY_PATH=$BUILT/gpu/new launch new --gpu=cuda --require echo ran
	printed new ran
	LD_LIBRARY_PATH=$BUILT/gpu/too-old launch old --gpu=cuda --require echo ran
	refused old 125 'gpu=cuda: .*libcuda.so.1'
}

# Each library that the command loads delays every rank.
test_run_loads_no_large_library() {
	ldd "$BUILT/bin/usrcache" >libraries
	[ "$(grep -cE 'libibverbs|libibumad|libnl|jansson' libraries)" = 0 ]
}
