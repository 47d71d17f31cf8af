# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#: ./run lint [FILE...]
#:     Checks style and types in the whole tree, or the style of those files.

# shellcheck source=scripts/parts.sh
. "$TOP/scripts/parts.sh"

need_every_library
need clang-tidy:clang-tidy shellcheck:shellcheck sparse:sparse perl:perl git:git g++:c++ mypy:mypy \
	'liburing-dev:<liburing.h>' 'libucx-dev:<ucs/memory/rcache.h>' libopenmpi-dev:mpicc
KSRC=$(kernel_source)
export KSRC

if [ $# -gt 0 ]; then
	FILES=$(realpath -e --relative-to="$TOP" "$@")
else
	FILES=$(git -C "$TOP" ls-files --cached --others --exclude-standard)
fi
cd "$TOP" || exit

files() { grep -E "$1" <<<"$FILES" || true; }
user_files() { files "$1" | grep -Ev '^(kmod|uapi)/' || true; }
each() { xargs -r -P "$JOBS" -n 4 "$@"; }

checkpatch() {
	each "$KSRC/scripts/checkpatch.pl" --no-tree --quiet --terse --show-types --no-summary \
		--typedefsfile scripts/checkpatch-types --file "$@"
}

kernel_style() {
	# These ask for things that exist only inside the kernel.
	local ignore=PREFER_DEFINED_ATTRIBUTE_MACRO,STRCPY,STRNCPY,ARRAY_SIZE,VOLATILE
	# The macros in these define functions, and checkpatch takes them for statements.
	local defining='^selftests/(cache/mapping_change\.h|mpi/mpich_abi\.c)$'
	# These declare functions that only the linker or another project provides.
	local wrapping='^(selftests/tool/always_ready|lib/tests/old_module_test|plugins/glibc/(added|power)|lib/verbs/verbs)\.c$'

	ignore+=,MEMORY_BARRIER,NEW_TYPEDEFS,PREFER_FALLTHROUGH,ENOSYS,USE_NEGATIVE_ERRNO
	files '^(kmod|uapi)/.*\.[ch]$' | sed '/^kmod\/compat\.h$/d' | checkpatch
	# Old kernels have only the deprecated calls.
	files '^kmod/compat\.h$' | checkpatch --ignore DEPRECATED_API
	user_files '\.[ch]$' | sed -E "\\:$defining|$wrapping:d" | checkpatch --ignore $ignore
	files "$defining" | checkpatch --ignore $ignore,COMPLEX_MACRO,MULTISTATEMENT_MACRO_USE_DO_WHILE
	files "$wrapping" | checkpatch --ignore $ignore,AVOID_EXTERNS
}

# clang-tidy needs each file's flags, so it sees what "make everything" would compile.
tidy() {
	local file flags commands

	commands=$(make -nB O="$BUILD" everything | sed -n 's/^[^ ]* \(.*\) -MMD -MP -MT [^ ]* -c -o [^ ]* \(.*\.c\)$/\2 \1/p')
	[ -n "$commands" ] || die "no compiler command was recognized, so clang-tidy would check nothing"
	while read -r file flags; do
		if grep -qxF "$file" <<<"$FILES"; then echo "$file -- ${flags% }"; fi
	done <<<"$commands" | sed 's/ *$//' | xargs -r -P "$JOBS" -L 1 clang-tidy --quiet
}

shell_style() {
	files '\.sh$|^run$|^\.ci/run$|^selftests/(guest/(init|main)|compat/in-guest|path/(serve|command_test))$' | xargs -r shellcheck -x
}

# Spack is not installed, so what the recipe imports from it has no types.
python_types() {
	files '^packaging/.*\.py$' |
		xargs -r mypy --cache-dir /dev/null --strict --ignore-missing-imports --allow-subclassing-any
}

kernel_doc() {
	files '^(uapi|lib/include|plugins/xpmem)/.*\.h$|^kmod/.*\.[ch]$' | xargs -r "$KSRC/scripts/kernel-doc" -none -Werror
}

# Each of the module's folders may include compat.h, itself and the folders before it.
module_includes() {
	local folder allowed='compat\.h' wrong=0

	for folder in core watch grant share; do
		allowed+="|$folder/[a-z_]+\.h"
		grep -rnE '^\s*#\s*include\s*("|<(core|watch|grant|share)/)' "kmod/$folder" |
			grep -vE "include \"($allowed)\"$" && wrong=1
	done
	[ $wrong = 0 ]
}

# lib/cache/cache.h lists the cache's parts in order. Each includes only itself and those before it.
cache_includes() {
	local part file allowed='' wrong=0

	while read -r part; do
		allowed+="${allowed:+|}$part"
		grep -sHn '^#include "cache/' "lib/cache/$part".[ch] | grep -vE "\"cache/($allowed)\.h\"" && wrong=1
	done < <(sed -n 's/^ \*   \([a-z]\+\)\t.*/\1/p' lib/cache/cache.h)
	for file in lib/cache/*.[ch]; do
		[[ $file =~ /($allowed)\.[ch]$ ]] || { echo "$file is not in the list" && wrong=1; }
	done
	grep -rnE '^#include "(cache|freelist|peer)/' lib/core lib/elf lib/watch && wrong=1
	[ $wrong = 0 ]
}

module_types() {
	local kernel module stage

	kernel=$(kernel_dir "$1")
	module=$(module_for "$kernel")
	stage=$(dirname "$module")
	# With the flags of that build, Kbuild runs sparse and compiles nothing again.
	make -C "$kernel/build" -j"$JOBS" M="$stage" W=1 KCFLAGS=-Werror C=2 modules 2>&1 |
		tee "$stage/sparse.log"
	grep -q 'CHECK.*/main\.c' "$stage/sparse.log"
	# Only our own files' reports count: the kernel's headers have some too.
	! grep -E "^$stage/.*: (warning|error)" "$stage/sparse.log"
}

check checkpatch kernel_style
check clang-tidy tidy
check shellcheck shell_style
check mypy python_types
check kernel-doc kernel_doc
check "the module's includes" module_includes
check "the cache's includes" cache_includes
if [ $# = 0 ]; then
	check "gcc -Wall -Wextra -Werror" build everything
	for name in "${STOCK_KERNELS[@]}"; do
		check "W=1 and sparse on $name" module_types "$name"
	done
	check "W=1 with parts left out" build_partial_modules
fi
summary
