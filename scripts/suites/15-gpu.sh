# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# The GPU providers over stand-in drivers, with the program that "./run test-gpu" runs.

# over_standin BUILD AGE ARGUMENT...
over_standin() { LD_LIBRARY_PATH=$1/gpu/$2 setarch -R "$1/gpu/gpu_test" "${@:3}"; }

# is_refused AGE MESSAGE: every vendor's driver is -ENODEV, with that message.
is_refused() {
	local vendor reason

	for vendor in cuda rocm ze; do
		if reason=$(over_standin "$BUILD/asan" "$1" --probe $vendor); then return 1; fi
		echo "$reason"
		grep -q "^No such device: The .* driver.*$2" <<<"$reason"
	done
}

# An empty file ends the loader's search, so this works beside a real driver too.
unloadable_driver_is_refused() {
	mkdir -p "$BUILD/asan/gpu/empty"
	touch "$BUILD"/asan/gpu/empty/lib{cuda,hsa-runtime64,ze_loader}.so.1
	is_refused empty 'cannot be loaded (.*\.so\.1'
}

# Only here does a verbs cache meet the CUDA provider.
frees_over_verbs() {
	guest env LD_LIBRARY_PATH=/run/usrcache/gpu/new /run/usrcache/gpu/gpu_test cuda free_ |
		tee "$BUILD/gpu/verbs.out"
	grep -q '^ok .* cuda\.verbs\.free_[a-z_]*\s*$' "$BUILD/gpu/verbs.out"
}

export ASAN_OPTIONS=abort_on_error=1 UBSAN_OPTIONS=abort_on_error=1:print_stacktrace=1
export TSAN_OPTIONS=halt_on_error=1:abort_on_error=1:die_after_fork=0
say "GPU providers over stand-in drivers"
build O="$BUILD/asan" SANITIZE=address,undefined gpu-tests
build O="$BUILD/tsan" SANITIZE=thread gpu-tests
for name in cuda rocm ze; do
	suite "stand-in $name" over_standin "$BUILD/asan" new $name
	suite "stand-in $name, tsan" over_standin "$BUILD/tsan" new $name threads
done
for name in cuda rocm; do
	suite "old stand-in $name" over_standin "$BUILD/asan" old $name dmabuf_belongs synchronous
done
check "driver that is too old" is_refused too-old 'has no .*(): upgrade it'
check "driver that cannot be loaded" unloadable_driver_is_refused

need_guest
build gpu-tests
suite "stand-in cuda on soft-RoCE" frees_over_verbs
