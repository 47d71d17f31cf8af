# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#: ./run demo [mpi | library] [--kernel K | --host [DEVICE]]
#:     mpi      Runs a correct MPI program on stock Open MPI and UCX. It gets old bytes alone,
#:              and the right ones under "usrcache run". Then shows that job's report.
#:     library  Sends changing buffers by RDMA with no cache, a blind cache and libusrcache,
#:              and then from an unmodified verbs program under "usrcache run --cache".
#:     By default both, in a guest. With --host, the second on this machine's module and
#:     RDMA device; for the first, see examples/mpi_stale.c.

# Its arguments are the build folder, and perhaps a device.
# shellcheck disable=SC2016
LIBRARY_DEMO='printf "\nA verbs program with no cache, with a blind one, and with libusrcache\n\n"
	"$0/examples/demo" "$@"
	printf "\nThe same from a program that knows nothing of usrcache, under usrcache run --cache\n\n"
	"$0/bin/usrcache" run --cache --remote=exact --require --stats -- "$0/examples/unmodified" "$@"'

PARTS='mpi library'
if [ "${1:-}" = mpi ] || [ "${1:-}" = library ]; then
	PARTS=$1
	shift
fi
need_compiler
if [ "${1:-}" = --host ]; then
	[ "$PARTS" != mpi ] || die "build examples/mpi_stale.c with your own mpicc, as its first lines say"
	[ -e /dev/usrcache ] || die "the module is not loaded: see docs/install.md, or leave out --host"
	build lib "$BUILD"/examples/{demo,unmodified}
	sh -ec "$LIBRARY_DEMO" "$BUILD" "${@:2}"
	exit
fi
[ $# = 0 ] || [ "$#$1" = 2--kernel ] || die "usage: $(usage "$COMMAND" | sed -n 1p)"

if [[ $PARTS == mpi* ]]; then
	need libopenmpi-dev:mpicc openmpi-bin:mpirun 'libjansson-dev:<jansson.h>'
	say "building, and booting a guest with the module and soft-RoCE"
	build lib "$BUILD/examples/mpi_stale"
	guest "$@" "$TOP/selftests/runtimes/demo.sh"
fi
if [[ $PARTS == *library ]]; then
	say "building, and booting a guest with the module and soft-RoCE"
	build lib "$BUILD"/examples/{demo,unmodified}
	guest "$@" --user sh -ec "$LIBRARY_DEMO" /run/usrcache
fi
