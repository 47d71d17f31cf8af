# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#: ./run test-gpu [cuda] [rocm] [ze]
#:     Tries the providers on this machine's GPUs, and measures a hit. A vendor with no GPU
#:     here is skipped, or fails if it was named. It needs only a C compiler and make.

NAMED=$#
[ $# -gt 0 ] || set -- cuda rocm ze
GPU_TEST=$BUILD/gpu/gpu_test

# Nothing is installed or fetched, and a compiler that we have not met may warn.
build WERROR= "$GPU_TEST"
for vendor; do
	status=0
	reason=$("$GPU_TEST" --probe "$vendor") || status=$?
	if [ $status = 4 ] && [ "$NAMED" = 0 ]; then
		echo "skipped $vendor: $reason"
		continue
	fi
	[ $status = 0 ] || die "cannot test $vendor: $reason"
	suite "gpu $vendor" "$GPU_TEST" "$vendor"
	grep -E '^# (get and put|nothing ran)|# SKIP' "$(log_of "gpu $vendor")" | sed 's/^/    /' || true
done
if [ $((PASSED + FAILED)) = 0 ]; then
	echo "test-gpu skipped: this machine has no GPU"
else
	summary
fi
