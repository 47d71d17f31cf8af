# SPDX-License-Identifier: GPL-2.0-only
# MPI programs for "./run test-mpi". Neither links anything of usrcache.

MPI_TESTS := $(O)/mpi/traffic $(O)/mpi/regions

$(eval $(call program,mpi/traffic,$(addprefix selftests/mpi/,\
	traffic.c buffer.c point_to_point.c collective.c one_sided.c)))
$(eval $(call program,mpi/regions,selftests/mpi/regions.c selftests/mpi/buffer.c))

$(O)/obj/selftests/mpi/%.o: LOCAL_CFLAGS += $(OPENMPI_CFLAGS)
$(MPI_TESTS): LOCAL_LIBS = $(OPENMPI_LDFLAGS) $(OPENMPI_LIBDIR:%=-Wl$(comma)-rpath$(comma)%) \
	-Wl,--allow-shlib-undefined -lmpi
$(O)/mpi/regions: LOCAL_LIBS += -lopen-pal

.PHONY: mpi-tests
mpi-tests: $(MPI_TESTS) $(OPENMPI_COMPONENT)
