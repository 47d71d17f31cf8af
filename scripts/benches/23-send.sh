# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# A message, a hit and a miss in each runtime's own cache, alone and guarded.

# shellcheck source=selftests/runtimes/packages.sh
. "$TOP/selftests/runtimes/packages.sh"

prepare_stacks
build "$BUILD"/bench/send_{ucx,libfabric,monitor,grdma}
say "stock runtimes alone and guarded, in guest instructions"
guest --count --timeout 1800 env "${STACKS[@]}" "$TOP/bench/send.sh"
