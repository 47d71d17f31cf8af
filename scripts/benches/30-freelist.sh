# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Free lists on the host, beside Open MPI's, UCX's and malloc.

need libopenmpi-dev:mpicc 'libucx-dev:<ucs/datastruct/mpool.h>'
say "free lists, with Open MPI $(pkg-config --modversion ompi-c) and UCX $(pkg-config --modversion ucx-ucs)"
build "$BUILD/bench/freelist"
"$BUILD/bench/freelist"
